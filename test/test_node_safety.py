"""Faults of the rig itself, with the controller and the watchdog in their own processes."""

import signal

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from rigs import PUMA_POSE, Loop, simulated
from ros_rig import TrajectoryController
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64MultiArray
from test_node_faults import D_GAINS, P_GAINS, assert_arm_held

from pi_control import Controller
from pi_control.ros.io.handover import HEARTBEAT_TOPIC, Mode

GAINS = {f"joint.joint{j + 1}.p_gain": gain for j, gain in enumerate(P_GAINS)}
GAINS |= {f"joint.joint{j + 1}.d_gain": gain for j, gain in enumerate(D_GAINS)}


@pytest.fixture(scope="module")
def model():
    return Loop(*simulated("puma560")).probe().wander(6.0, PUMA_POSE).controller


def moving_arm(make_bench, model, **parameters):
    bench = make_bench("puma560")
    model.save(path := bench.folder / "arm.pimodel")
    if parameters.get("output") == "trajectory":
        bench.onboard, parameters = TrajectoryController(P_GAINS, D_GAINS), parameters | GAINS
    bench.activate(watchdog=True, model_path=path, **parameters)
    bench.send("goal", JointState(position=(PUMA_POSE + 0.6).tolist()))
    bench.until(lambda: bench.plant.v[0] > 0.8)
    return bench


def freeze(bench, joint):
    then = bench.plant.q[joint]

    def frozen(message):
        message.position[joint], message.velocity[joint] = then, 0.0
        return [message]

    bench.edit, live = frozen, np.arange(6) != joint
    if onboard := bench.onboard:  # its PID reads the same encoder
        effort = onboard.effort
        onboard.effort = lambda t, q, v: effort(t, np.where(live, q, then), live * v)


def test_commands_that_go_nowhere_are_a_fault_at_under_half_effort(make_bench):
    bench = make_bench("puma560")
    bench.plant.advance = lambda effort, dt: None
    bench.activate()
    bench.until(lambda: "did not move" in bench.message, 2.0)
    efforts = np.array([effort for _, effort in bench.commands])
    assert np.abs((efforts - efforts[0]) / bench.plant.robot.max_effort).max() < 0.5


def test_activation_is_refused_beside_another_source_of_commands(bench):
    stranger = bench.node.create_publisher(Float64MultiArray, "commands", 1)
    rest = {"goal": [0.0, 0.0], "excitation": 0.0}  # so that neither has another cause to stop
    bench.start(**rest)
    assert bench.change("configure")
    assert not bench.change("activate")
    assert "bench also publishes on" in bench.log()
    bench.node.destroy_publisher(stranger)
    bench.until(lambda: bench.change("activate"))

    bench.start(autostart=True, **rest)  # the same launch once more, so with the same name
    bench.until(lambda: "Another controller commands" in bench.log(), 60)


def test_a_controller_that_discovers_an_elder_one_falls_silent(bench):
    bench.activate(goal=[0.0, 0.0])
    elder = bench.node.create_publisher(Float64MultiArray, HEARTBEAT_TOPIC, 1)

    def beat(state):
        elder.publish(Float64MultiArray(data=[1.0, float(Mode.COMMANDING), 0.0]))
        return [state]

    bench.edit = beat
    bench.until(lambda: "Another controller commands" in bench.message)
    bench.spin(0.2)
    sent = len(bench.commands)
    bench.spin(0.5)
    assert len(bench.commands) == sent


def test_an_arm_whose_state_is_lost_stays(make_bench, model):
    bench = moving_arm(make_bench, model, state_timeout=0.15)
    bench.publishing, start = False, bench.plant.q.copy()
    bench.until(lambda: "no fresh state" in bench.message)
    assert_arm_held(bench)
    assert bench.near(start, 0.8)


@pytest.mark.parametrize("output", ["effort", "trajectory"])
def test_a_frozen_encoder_is_a_fault_and_spoils_no_model(make_bench, model, output):
    bench = moving_arm(make_bench, model, output=output)
    path, start = bench.folder / "arm.pimodel", bench.plant.q.copy()
    before = path.read_bytes()
    freeze(bench, 0)
    bench.until(lambda: "'joint1' does not change" in bench.message, 2.0)
    assert_arm_held(bench)
    assert bench.near(start, 0.5)
    assert "The previous file is kept as" in bench.log()
    assert (bench.folder / "arm.pimodel.previous").read_bytes() == before
    saved, state = Controller.from_config("puma560"), (PUMA_POSE, np.ones(6), np.ones((10, 6)))
    saved.load(path)
    np.testing.assert_allclose(
        saved.predict(*state).mean[:, :6], model.predict(*state).mean[:, :6], atol=0.01
    )

    bench.processes["node"].send_signal(signal.SIGKILL)
    bench.until(lambda: "Taking over" in bench.log("watchdog"))
    assert_arm_held(bench)
    assert bench.near(start, 0.5)


def test_the_watchdog_holds_an_arm_whose_encoder_jumps(make_bench, model):
    bench = moving_arm(make_bench, model, watchdog_timeout=0.2)
    bench.processes["node"].kill()
    assert_arm_held(bench)
    start = bench.plant.q.copy()

    def jumped(message):
        message.position[1] += 0.4
        return [message]

    bench.edit = jumped
    bench.until(lambda: "'joint2' jumped" in bench.log("watchdog"))
    assert_arm_held(bench)
    assert bench.near(start, 0.02)


def test_an_e_stop_that_was_latched_before_the_start_is_obeyed(bench):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    button = bench.node.create_publisher(Bool, "pi_controller/estop", latched)
    button.publish(Bool(data=True))
    bench.start()
    assert bench.change("configure")
    assert not bench.change("activate")
    assert "e-stop is pressed" in bench.log() and not bench.commands


def test_a_fault_in_a_tick_leaves_the_node_alive(bench):
    process = bench.activate(state_timeout=0.1, goal=[0.0, 0.0])
    bench.publishing = False
    bench.until(lambda: "no fresh state" in bench.message)
    bench.spin(0.5)
    assert process.poll() is None and "AttributeError" not in bench.log()


def test_an_unwritable_model_path_fails_the_configuration(bench):
    (bench.folder / "file").touch()
    bench.start(model_path=bench.folder / "file" / "model")
    assert not bench.change("configure")
    assert "Cannot write" in bench.log()


def test_configuring_again_and_again_keeps_no_memory(make_bench):
    bench = make_bench("puma560")
    process, sizes = bench.start(), []
    for _ in range(8):
        assert bench.change("configure") and bench.change("cleanup")
        with open(f"/proc/{process.pid}/statm") as statm:
            sizes.append(int(statm.read().split()[1]) * 4096e-6)
    assert sizes[-1] - sizes[2] < 6.0  # MB
