"""Real Gazebo. `make test-gazebo` installs what these tests need, and there they never skip."""

import subprocess

import numpy as np
import pytest
from rigs import UPRIGHT
from ros_rig import PROGRAM
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from pi_control.cli.main import build_parser
from pi_control.cli.task import load_task
from pi_control.ros.isolation import child

pytestmark = pytest.mark.gazebo


@pytest.mark.parametrize("rig", ["cartpole", "double_cartpole", "puma560"])
def test_the_demo_does_its_task_by_gazebos_own_motion(rig, tmp_path):
    line = [*PROGRAM, "demo", rig, "--sim", "gazebo", "--timeout", "60"]
    line += ["--set", "watchdog_timeout=0.5"]  # the one limit on wall time, which a host may steal
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Done after" in result.stdout


def test_a_second_trial_needs_no_reset_of_the_world(bench):
    bench.follow_the_simulator()
    line = [*PROGRAM, "simulator", "cartpole", "--sim", "gazebo"]
    with child([*line, "--ros-args", "-r", f"__ns:={bench.namespace}"]):
        bench.activate(watchdog=True, use_sim_time=True)
        bench.holds(UPRIGHT, 0.1)
        assert bench.change("deactivate")
        bench.until(lambda: np.cos(bench.plant.q[1]) > 0.0, 30)
        assert bench.change("activate")
        bench.holds(UPRIGHT, 0.1)


def test_the_arm_is_held_before_the_first_command_and_after_the_last(make_bench):
    bench, states = make_bench("puma560"), []
    bench.publishing = False
    bench.node.create_subscription(JointState, "joint_states", states.append, 10)
    start = load_task(build_parser().parse_args(["simulator", "puma560"]), demo=True).plant.q
    commands = bench.node.create_publisher(Float64MultiArray, "commands", 1)
    line = [*PROGRAM, "simulator", "puma560", "--sim", "gazebo"]
    (bench.folder / "node.log").touch()

    def wait(simulated_s):
        end = states[-1].header.stamp.sec + simulated_s
        bench.until(lambda: states[-1].header.stamp.sec > end, 90)

    with child([*line, "--ros-args", "-r", f"__ns:={bench.namespace}"]):
        bench.until(lambda: states, 120)
        wait(20)
        poses = np.array([state.position for state in states])
        assert np.abs(poses - start).max() < 0.05

        commands.publish(Float64MultiArray(data=[60.0, 0, 0, 0, 0, 0]))
        wait(2)
        assert 0.1 < states[-1].position[0] - poses[0, 0] < 1.0
        assert np.abs(states[-1].velocity).max() < 0.05
