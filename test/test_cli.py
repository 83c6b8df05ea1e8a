import subprocess
import sys

import pytest
from ros_rig import PROGRAM

from pi_control.cli.main import main

WIDE_TIMEOUTS = ["--set", "watchdog_timeout=0.5", "--set", "state_timeout=0.5"]


def test_the_demo_swings_up_across_processes_and_draws_it(tmp_path):
    line = [*PROGRAM, "demo", "cartpole", *WIDE_TIMEOUTS]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "missed deadlines" in result.stdout
    assert (tmp_path / "cartpole_demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_fails_without_learning(tmp_path):
    line = [*PROGRAM, "demo", "cartpole", "--no-learning", "--timeout", "6", *WIDE_TIMEOUTS]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert result.returncode == 1
    assert "Goal 1 was not held" in result.stdout


@pytest.mark.parametrize("rig", ["cartpole", "puma560"])
def test_run_reports_success(rig, tmp_path, capsys):
    assert main(["run", rig, "--picture", str(tmp_path / "run.png")]) == 0
    assert "Success after" in capsys.readouterr().out
    assert (tmp_path / "run.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "cartpol"], "Did you mean 'cartpole'"),
        (["run", "cartpole", "--prior", "urfd"], "Did you mean 'urdf'"),
        (["run", "cartpole", "--set", "horizon"], "NAME=VALUE"),
        (["run", "cartpole", "--plant", "nowhere.yaml"], "Cannot read"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_without_ros_run_works_and_a_ros_command_says_what_to_install():
    blocked = "import sys; sys.modules['rclpy'] = None; from pi_control.cli.main import main; "
    assert python(blocked + "sys.exit(main(['run', 'cartpole']))").returncode == 0
    assert "pip install 'pi_control[ros]'" in python(blocked + "main(['node'])").stderr


def test_the_entry_point_caps_threads_before_numpy_loads():
    code = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "8"
from pi_control.cli.main import controller
assert "numpy" not in sys.modules and os.environ["OPENBLAS_NUM_THREADS"] == "8"
sys.argv = ["controller", "--ros-args", "--params-file", "nowhere.yaml"]
controller()
from threadpoolctl import threadpool_info
print({pool["num_threads"] for pool in threadpool_info()})
"""
    assert python(code).stdout.strip() == "{1}"
