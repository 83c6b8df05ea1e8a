"""A ROS distribution differs from our own environment. Each difference is staged here."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pinocchio as pin
import pytest
from packaging.requirements import Requirement
from rigs import arm

from pi_control.robot.batch import ForwardDynamics
from pi_control.robot.rigid_body import RigidBody

ROOT = Path(__file__).parents[1]
WITHOUT_OPENMP = """
import pinocchio
for name in dir(pinocchio):
    if name.endswith(("Pool", "InParallel")):
        delattr(pinocchio, name)
from rigs import Loop, simulated
for rig in ("cartpole", "puma560"):
    loop = Loop(*simulated(rig, solver="sampling", keep_out=[0.5, 0, 1, 0.2])).probe()
    assert loop.controller.diagnostics()["effective_sample_size"] > 1, loop.controller.fault
"""
# `ros2 launch` runs on the system's Python. No registry has it, so its classes only record here.
SYSTEM_PYTHON = """
import runpy, sys, types
from unittest.mock import MagicMock
sys.modules.update(dict.fromkeys(["numba", "llvmlite", "torch", "gpytorch", "rosbags"]))
ros = MagicMock()
sys.modules.update(dict.fromkeys(["launch", "launch.actions", "launch_ros.actions"], ros))
runpy.run_path(sys.argv[1])["generate_launch_description"]()
given = dict(config="puma560", sim="builtin", gui="false", autostart="true", namespace="")
given.update(controllers="package://pi_control/config/hardware/puma560.yaml", controller="")
ros.OpaqueFunction.call_args.kwargs["function"](types.SimpleNamespace(launch_configurations=given))
assert ros.LifecycleNode.call_args.kwargs["executable"] == "controller"
"""


def run(*arguments):
    path = os.pathsep.join([str(ROOT / "test"), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path}
    result = subprocess.run(
        [sys.executable, "-c", *arguments], env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


def test_the_sampler_and_keep_out_run_on_a_pinocchio_without_openmp():
    run(WITHOUT_OPENMP)


@pytest.mark.parametrize("count", [1, 8, 21])
def test_batched_dynamics_match_single_calls(count):
    body, rng = RigidBody(arm().robot), np.random.default_rng(count)
    batch, table = ForwardDynamics(body), rng.normal(size=(3, count, 4))
    body.set_parameters(1.3 * body.parameters() + np.repeat([0.0, 0.05], [40, 4]))
    (rows := batch.prepare(count)[:, :count])[:] = table
    data = body.model.createData()
    expected = [pin.aba(body.model, data, *row).copy() for row in zip(*table, strict=True)]
    batch.solve()
    np.testing.assert_allclose(rows[2], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("path", sorted((ROOT / "launch").glob("*.py")), ids=lambda p: p.stem)
def test_a_launch_file_needs_nothing_from_the_virtual_environment(path):
    run(SYSTEM_PYTHON, str(path))


def test_the_guide_and_the_package_ask_for_the_same_working_versions():
    (step,) = re.findall("venv/bin/pip install .*", (ROOT / "docs/install.md").read_text())
    quoted = r"""["']((?:numba|coverage|pin)[<>][^"']+)["']"""
    guide, package = (
        {r.name: r.specifier for r in map(Requirement, re.findall(quoted, text))}
        for text in (step, (ROOT / "setup.py").read_text())
    )
    assert guide == {name: package[name] for name in ("numba", "coverage")}
    assert "7.4.4" not in guide["coverage"]  # Ubuntu 24.04's, under which Numba cannot be imported
    assert "1000" not in package["numba"] and "1000" not in package["pin"]
