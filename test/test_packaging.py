import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
OURS = ["pi_control", "config", "launch", "resource", "urdf"]


def test_colcon_builds_a_package_that_finds_its_own_files(tmp_path):
    source = tmp_path / "src" / "pi_control"
    for folder in OURS:
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("package.xml", "setup.py", "setup.cfg"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=tmp_path, check=True)
    shutil.rmtree(source)

    prefix = tmp_path / "install" / "pi_control"
    (packages,) = prefix.glob("lib/python*/site-packages")
    code = "import pi_control as p; p.Controller.from_config('puma560'); print(p.__file__)"
    environment = {**os.environ, "PYTHONPATH": f"{packages}:{os.environ.get('PYTHONPATH', '')}"}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert str(packages) in output.decode()
    for name in ("controller", "watchdog", "pi-control"):
        subprocess.run(
            [prefix / "lib" / "pi_control" / name, "--help"], env=environment, check=True
        )
    assert (prefix / "share/pi_control/launch/cartpole.launch.py").exists()
    assert (prefix / "share/ament_index/resource_index/packages/pi_control").exists()
