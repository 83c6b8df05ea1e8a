import ast
import os
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DATA = ["config", "launch", "urdf"]
BUILDS = {
    "colcon": "colcon build",
    "wheel": "pip install --no-deps --no-build-isolation -I --prefix install/p src/pi_control",
}
ROSDEP_KEYS = {"PIL": "python3-pil"}
NO_ROSDEP_KEY = {"gpytorch", "torch", "rosbags"}


def files(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if path.is_file()}


@pytest.mark.parametrize("build", BUILDS)
def test_an_install_is_whole_and_finds_its_own_files(tmp_path, build):
    source = tmp_path / "src" / "pi_control"
    for folder in ("pi_control", "resource", *DATA):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("package.xml", "setup.py", "setup.cfg"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", *BUILDS[build].split()], cwd=tmp_path, check=True)
    shutil.rmtree(source)

    (package,) = tmp_path.glob("install/**/*-packages/pi_control")
    prefix = package.parents[3]
    assert files(package) == files(ROOT / "pi_control")
    for folder in DATA:
        assert files(prefix / "share/pi_control" / folder) == files(ROOT / folder)
    assert (prefix / "share/ament_index/resource_index/packages/pi_control").exists()

    code = "import pi_control.settings.files as c; print(c.find_config('puma560'))"
    paths = f"{package.parent}:{os.environ.get('PYTHONPATH', '')}"
    environment = {**os.environ, "PYTHONPATH": paths}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert str(prefix) in output.decode()
    for name in ("controller", "watchdog", "pi-control"):
        program = prefix / ("lib/pi_control" if build == "colcon" else "bin") / name
        subprocess.run([program, "--help"], env=environment, check=True)


def test_each_import_is_in_package_xml_or_in_the_documented_pip_step():
    imported = set()
    for path in (ROOT / "pi_control").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    declared = {key.text for key in ET.parse(ROOT / "package.xml").iter("exec_depend")}
    (pip_step,) = re.findall("venv/bin/pip install .*", (ROOT / "docs/install.md").read_text())
    assert set(pip_step.split()) >= NO_ROSDEP_KEY
    imported -= {"gz", "llvmlite", "mpl_toolkits"}  # optional; with numba; with matplotlib
    others = {*sys.stdlib_module_names, *NO_ROSDEP_KEY, "pi_control"}
    for name in imported - others:
        assert {name, f"python3-{name}", ROSDEP_KEYS.get(name)} & declared, name
