"""Whatever fails, the rig is stopped: seen from another process."""

import os
import signal
import sys
import time

import numpy as np
import pytest
from rigs import PUMA_POSE, UPRIGHT
from ros_rig import TrajectoryController
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64MultiArray

from pi_control import Controller
from pi_control.ros.io.outputs import SegmentOutput

FAILING_STEP = """
import itertools, sys
from pi_control.cli.main import main
from pi_control.control.mpc import RecedingHorizon
steer, calls = RecedingHorizon.steer, itertools.count()
RecedingHorizon.steer = lambda *arguments: steer(*arguments) if next(calls) < 40 else 1 / 0
sys.exit(main())
"""
HANGING_SEND = """
import itertools, sys, time
from pi_control.cli.main import main
from pi_control.ros.io.outputs import EffortOutput
send, calls = EffortOutput.send, itertools.count()
EffortOutput.send = lambda *arguments: (next(calls) == 60 and time.sleep(2.5), send(*arguments))
sys.exit(main())
"""
FAILING_COST = """
import pathlib
def fence(q, v, u):
    assert not pathlib.Path(__file__).with_name("broken").exists()
    return 30.0 * (q[:, :1] - 0.5).clip(0.0)
"""
P_GAINS, D_GAINS = [1500, 3000, 1500, 150, 150, 150], [80, 120, 40, 6, 6, 6]


def wait_until_fast(bench):
    bench.until(lambda: abs(bench.plant.v[0]) > 1.0)


def assert_cart_stopped(bench):
    bench.until(lambda: bench.commands[-1][1] == 0 and time.time() - bench.commands[-1][0] > 0.5)
    momentum = bench.plant._body.mass_matrix(bench.plant.q)[0] @ bench.plant.v
    assert abs(momentum) < 0.7
    assert abs(bench.plant.q[0]) < 1.9


def assert_arm_held(bench, within_rad=0.05):
    bench.spin(1.0)
    pose = bench.plant.q.copy()
    bench.spin(1.0)
    assert bench.near(pose, within_rad)
    assert np.abs(bench.plant.v).max() < 0.05


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_on_zero_force(bench, number):
    process = bench.activate()
    wait_until_fast(bench)
    process.send_signal(number)
    bench.until(lambda: process.poll() is not None)
    assert_cart_stopped(bench)
    assert process.returncode == 0
    assert "Traceback" not in bench.log()


def test_an_exception_in_the_loop_ends_on_zero_force(bench):
    bench.activate(program=[sys.executable, "-c", FAILING_STEP])
    bench.until(lambda: "ZeroDivisionError" in bench.message)
    assert_cart_stopped(bench)
    assert bench.state() == "inactive"


def test_stale_state_stops_and_latches_until_the_next_activation(bench):
    bench.activate(state_timeout=0.15, goal=[-1.0, 0.0])
    bench.holds([-1.0, 0.0], 0.2)
    bench.send("goal", JointState(position=[1.5, 0.0]))
    wait_until_fast(bench)
    bench.edit = lambda _: [JointState(name=["someone_else"], position=[0.0])]
    bench.until(lambda: "no fresh state for ['cart', 'pole']" in bench.message)
    assert_cart_stopped(bench)
    assert not bench.change("activate")
    bench.edit, count = lambda message: [message], len(bench.commands)
    bench.spin(0.5)
    assert len(bench.commands) == count
    assert bench.change("activate")
    bench.holds([1.5, 0.0], 0.2)


def test_letting_go_of_the_e_stop_resumes_nothing(bench):
    bench.activate()
    bench.send("estop", Bool(data=True))
    assert_cart_stopped(bench)
    assert not bench.change("activate")
    bench.send("estop", Bool(data=False))
    count = len(bench.commands)
    bench.spin(0.5)
    assert (len(bench.commands), bench.state()) == (count, "inactive")
    assert bench.change("activate")


def test_activation_is_refused_until_all_is_well(bench):
    liar = bench.node.create_publisher(JointState, "joint_states", 5)

    def lie(message):
        liar.publish(JointState(header=message.header, name=["pole", "cart"], position=[0.0, 0.0]))
        return [message]

    bench.edit = lie
    bench.start(require_watchdog=True)
    assert bench.change("configure")
    assert not bench.change("activate")
    assert "More than one of ['bench', 'bench'] reports our joints" in bench.log()
    bench.edit, bench.plant.q[0] = lambda message: [message], 2.2
    bench.spin(1.1)
    assert not bench.change("activate")
    assert "outside its limits" in bench.log()
    bench.plant.q[0] = 1.0
    assert not bench.change("activate")
    assert "No watchdog is" in bench.log()
    assert not bench.commands

    bench.start("watchdog")
    bench.until(lambda: bench.change("activate"), 30)
    bench.send("goal", JointState(position=[1.0, np.pi]))
    bench.holds([1.0, np.pi], 0.1)
    bench.edit = lie
    bench.spin(1.0)
    assert bench.near([1.0, np.pi], 0.1)
    assert int(bench.status["unused: impossible jump"]) > 50


def test_the_watchdog_brakes_the_cart_of_a_killed_controller(bench):
    process = bench.activate(watchdog=True, watchdog_timeout=0.2)
    wait_until_fast(bench)
    assert "Taking over" not in bench.log("watchdog")
    process.kill()
    assert_cart_stopped(bench)
    assert "has been silent" in bench.log("watchdog")
    assert not any(effort for _, effort in bench.commands[-3:])  # a rig may miss one zero


def test_a_watchdog_counts_only_once_it_can_do_its_work(bench):
    """After a process is killed, DDS may take 3 s to connect a new one. Here it never does."""
    bench.start(require_watchdog=True)
    # Something listens, so a count of subscribers cannot tell that the heartbeat goes unheard.
    bench.node.create_subscription(Float64MultiArray, "pi_control/heartbeat", lambda _: None, 1)
    for topic in ("commands", "joint_states", "pi_control/heartbeat"):
        bench.start("watchdog", remap=[f"{topic}:=cut/{topic}"])
    assert bench.change("configure")
    bench.until(lambda: "nothing subscribes to our commands" in bench.log("watchdog"), 30)
    bench.until(lambda: "no state of our joints" in bench.log("watchdog"))
    assert not bench.change("activate")
    assert not bench.commands


def test_a_controller_that_wakes_from_a_hang_stays_silent(bench):
    process = bench.activate(watchdog=True, watchdog_timeout=0.2)
    wait_until_fast(bench)
    process.send_signal(signal.SIGSTOP)
    assert_cart_stopped(bench)
    count = len(bench.commands)
    process.send_signal(signal.SIGCONT)
    bench.until(lambda: "watchdog has taken over" in bench.message)
    bench.spin(0.3)
    assert len(bench.commands) <= count + 2  # one that was on its way out, and its undoing
    assert bench.commands[-1][1] == 0
    assert bench.change("activate")
    bench.holds(UPRIGHT, 0.1)


def test_a_hang_is_a_fault_even_if_the_watchdog_does_not_answer(bench):
    """On waking, the controller cannot know whose effort has been in force."""
    process = bench.activate(watchdog=True, goal=[0.0, 0.0], excitation=0.0)
    bench.spin(0.5)
    for each in bench.processes.values():
        each.send_signal(signal.SIGSTOP)
    bench.spin(1.0)
    process.send_signal(signal.SIGCONT)
    bench.until(lambda: "stalled" in bench.message)
    assert_cart_stopped(bench)


def test_a_command_that_a_hang_holds_back_is_undone(bench):
    bench.activate(
        watchdog=True, program=[sys.executable, "-c", HANGING_SEND], watchdog_timeout=0.3
    )
    bench.until(lambda: "watchdog has taken over" in bench.message)
    bench.spin(0.3)
    assert [abs(effort[0]) > 0 for _, effort in bench.commands[-3:]] == [False, True, False]


def test_the_controller_notices_a_dead_watchdog(bench):
    bench.activate(watchdog=True)
    bench.processes["watchdog"].kill()
    bench.until(lambda: "watchdog has died" in bench.message)
    assert_cart_stopped(bench)


def test_an_arm_is_held_through_deactivation_a_kill_and_a_restart(make_bench):
    bench = make_bench("puma560", coulomb=(1.0, 1.0, 0.5, 0.1, 0.1, 0.1))
    start, slew = bench.plant.q.copy(), {"joint.joint2.max_effort_rate": 1000.0}
    process = bench.activate(watchdog=True, watchdog_timeout=0.2, **slew)
    bench.holds(start, 0.05, 0.5)
    bench.send("goal", JointState(position=PUMA_POSE.tolist()))
    bench.holds(PUMA_POSE, 0.01)
    assert bench.change("deactivate")
    assert_arm_held(bench)
    assert bench.change("activate")
    bench.spin(0.5)
    process.kill()
    assert_arm_held(bench)
    assert bench.near(PUMA_POSE, 0.05)

    bench.status = {}
    process = bench.activate(require_watchdog=True, watchdog_timeout=0.2, **slew)
    bench.holds(PUMA_POSE, 0.05)
    for each in bench.processes.values():
        each.send_signal(signal.SIGINT)
    bench.until(lambda: bench.processes["watchdog"].poll() is not None)
    assert process.poll() is not None or "asked us to" in bench.log("watchdog")
    assert_arm_held(bench)
    assert np.abs(np.diff([effort[1] for _, effort in bench.commands])).max() <= 20.0 + 1e-6


def test_an_arm_is_taken_back_from_a_watchdog_that_dies(make_bench):
    bench = make_bench("puma560")
    process = bench.activate(watchdog=True, watchdog_timeout=0.2)
    bench.spin(0.5)
    process.send_signal(signal.SIGSTOP)
    bench.spin(0.5)
    process.send_signal(signal.SIGCONT)
    bench.until(lambda: "watchdog has taken over" in bench.message)
    bench.processes["watchdog"].kill()
    bench.spin(0.3)
    count = len(bench.commands)
    bench.until(lambda: len(bench.commands) > count + 20)
    assert_arm_held(bench)


def test_a_trajectory_controller_outlives_our_host(make_bench):
    bench = make_bench("puma560")
    bench.onboard = TrajectoryController(P_GAINS, D_GAINS)
    gains = {f"joint.joint{j + 1}.p_gain": gain for j, gain in enumerate(P_GAINS)}
    gains |= {f"joint.joint{j + 1}.d_gain": gain for j, gain in enumerate(D_GAINS)}
    bench.activate(watchdog=True, output="trajectory", **gains)
    for goal in (PUMA_POSE, PUMA_POSE - 0.4):
        bench.send("goal", JointState(position=goal.tolist()))
        bench.holds(goal, 0.005, 0.5)
    assert float(bench.status["prediction_error"]) < 0.1
    bench.send("goal", JointState(position=PUMA_POSE.tolist()))
    bench.until(lambda: np.abs(bench.plant.v).max() > 0.5)
    for process in bench.processes.values():
        process.kill()
    pose_at_loss = bench.plant.q.copy()
    assert_arm_held(bench, 0.01)
    # It coasts for the rest of its segment and the timeout, 0.16 s, and does not fall.
    travel = bench.plant.q - pose_at_loss
    assert (travel > -0.1).all() and (travel < 0.2 * bench.plant.robot.max_velocity).all()


def test_a_segment_gives_the_rigs_pid_no_spike(bench):
    gains = {f"joint{j + 1}": {"p_gain": P_GAINS[j], "d_gain": D_GAINS[j]} for j in range(6)}
    controller = Controller.from_config("puma560", joint=gains)
    output, rest = SegmentOutput(bench.node, controller.robot, controller.settings), np.zeros(6)
    rig = TrajectoryController(P_GAINS, D_GAINS)
    rig.accept(output._message(rest, 0.0, PUMA_POSE + 0.002, rest, rest), 0.0, PUMA_POSE, rest)
    efforts = [rig.effort(t, PUMA_POSE, rest) for t in np.arange(0.0, 0.02, 1e-4)]
    np.testing.assert_allclose(np.abs(efforts).max(axis=0), 0.002 * np.array(P_GAINS))


def test_a_cost_named_in_the_config_acts_and_its_failure_stops_the_rig(bench, monkeypatch):
    (bench.folder / "my_costs.py").write_text(FAILING_COST)
    monkeypatch.setenv("PYTHONPATH", str(bench.folder), prepend=os.pathsep)
    bench.activate(goal=[1.0, 0.0], costs=["my_costs:fence"])
    bench.holds([0.5, 0.0], 0.1)
    (bench.folder / "broken").touch()
    bench.until(lambda: "'my_costs:fence' failed" in bench.message)
    assert_cart_stopped(bench)


def test_measured_effort_is_learned_from_only_when_asked(make_bench):
    """The drive delivers half of what it is sent, and reports what it delivers."""
    bench = make_bench("cartpole", mass_error=0.0)
    advance = bench.plant.advance
    bench.plant.advance = lambda effort, dt: advance(0.5 * effort, dt)

    def report_effort(message):
        message.effort = [0.0 if bench.effort is None else 0.5 * bench.effort[0], 0.0]
        return [message]

    bench.edit = report_effort
    path = bench.folder / "model"
    bench.activate(use_measured_effort=True, model_path=path, goal=[1.0, 0.0])
    bench.spin(3.0)
    assert bench.change("deactivate")
    bench.until(path.exists)
    controller = Controller.from_config("cartpole")
    controller.load(path)
    assert controller._model.mass_matrix(np.zeros(2))[0, 0] == pytest.approx(1.0, abs=0.25)
