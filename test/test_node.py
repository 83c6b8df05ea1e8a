"""The lifecycle, the topics and the parameters of the node, across processes."""

import copy
import os
import random
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from rigs import PUMA_POSE, UPRIGHT
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pi_control import Controller
from pi_control.ros.io.messages import trajectory_point
from pi_control.settings.parsing import PARAMETERS


def test_it_swings_up_and_reports(bench):
    plans = []
    bench.node.create_subscription(JointTrajectory, "pi_controller/plan", plans.append, 1)
    process = bench.activate(horizon=40)
    bench.holds(UPRIGHT, 0.1)
    assert plans[-1].joint_names == ["cart", "pole"]
    assert len(plans[-1].points) == 41
    assert 0 < float(bench.status["psi"]) <= 1
    assert int(bench.status["points"]) > 0
    assert {"step_time_ms", "missed_deadlines", "prediction_error"} <= set(bench.status)
    bench.until(lambda: bench.refits, 60)
    assert "libtorch" not in Path(f"/proc/{process.pid}/maps").read_text()
    sockets = {os.readlink(fd) for fd in Path(f"/proc/{process.pid}/fd").iterdir()}
    udp = [line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:]]
    assert {row[1][:8] for row in udp if f"socket:[{row[9]}]" in sockets} == {"0100007F"}
    assert "refit failed" not in bench.log()

    bench.send("goal", JointState(name=["cart"], position=[0.5]))
    bench.holds([0.5, np.pi], 0.1)
    bench.send("goal", JointState(name=["cart"], position=[7.0]))
    bench.until(lambda: "would be at 7" in bench.message)
    bench.holds([0.5, np.pi], 0.1)


def assert_refused(bench, transition_id):
    """Jazzy's rclpy logs a wrong id, and sends no reply."""
    refusals, request = bench.log().count("No transition"), ChangeState.Request()
    request.transition.id = transition_id
    reply = bench.ask(ChangeState, "change_state", request)
    bench.until(lambda: reply.done() or bench.log().count("No transition") > refusals)
    assert not (reply.done() and reply.result().success)


def test_every_transition_in_every_state_leaves_it_alive(bench):
    bench.start()
    allowed = {"unconfigured": {1, 5}, "inactive": {2, 3, 6}, "active": {4, 7}}
    for transition in ("configure", "cleanup", "configure", "activate", "deactivate", "activate"):
        state = bench.state()
        for wrong in {*range(10), 10, 31, 60, 255} - allowed[state]:
            assert_refused(bench, wrong)
        assert bench.state() == state
        assert not bench.commands or state != "unconfigured"
        assert bench.change(transition)
    count = len(bench.commands)
    bench.until(lambda: len(bench.commands) > count + 20)
    assert bench.change("shutdown")
    bench.spin(0.3)
    assert bench.state() == "finalized"
    assert bench.commands[-1][1] == 0


def test_a_failed_configure_names_its_cause_and_can_be_retried(bench):
    bench.start(urdf="/nowhere.urdf", horizon=-3)
    assert not bench.change("configure")
    assert "`horizon` is -3, but must be from 2 to 400" in bench.log()
    assert bench.set("horizon", 30).successful
    assert not bench.change("configure")
    assert "Cannot read /nowhere.urdf" in bench.log()
    assert bench.set("urdf", "package://pi_control/urdf/cartpole.urdf").successful
    assert bench.change("configure")


def test_a_config_as_people_type_it_loads_and_a_misspelling_is_reported(bench, tmp_path):
    text = """/**:
      ros__parameters:
        urdf: package://pi_control/urdf/cartpole.urdf
        joints: [cart, pole]
        actuated_joints: [cart]
        gravity_compensated: false
        goal: [0, 3.14]
        rate: 50
        temperature: 1e-3
        model_path:
        horizn: 20
    """
    (tmp_path / "typed.yaml").write_text("\ufeff" + text)
    bench.start(config=tmp_path / "typed.yaml")
    assert not bench.change("configure")
    assert "Parameters: `horizn` is no parameter. Did you mean 'horizon'?" in bench.log()
    assert bench.set("horizn", None).successful
    assert bench.change("configure")


def test_parameters_suit_rqt_and_a_dump_loads_again(make_bench, tmp_path):
    bench = make_bench()
    bench.activate()
    names = bench.call(ListParameters, "list_parameters").result.names
    descriptors = bench.call(
        DescribeParameters, "describe_parameters", DescribeParameters.Request(names=names)
    )
    ranges = {d.name: d.floating_point_range for d in descriptors.descriptors}
    sliders = [
        name for name, p in PARAMETERS.items() if p.live and p.kind is float and not p.is_list
    ]
    for name in [*sliders, "joint.pole.weight"]:
        (span,) = ranges[name]
        assert span.step == 0
        for value in np.linspace(span.from_value, span.to_value, 101)[[0, 33, 100, 7]]:
            assert bench.set(name, float(value)).successful
    assert bench.set("position_weight", 2).successful
    assert bench.set("learning", False).successful
    bench.until(lambda: bench.status["learning"] == "False")
    for name, value in (
        ("position_weight", 11.0),
        ("rate", 60.0),
        ("horizon", "long"),
        ("nonsense", 1),
    ):
        assert not bench.set(name, value).successful
        assert (
            f"refused. Parameters: `{name}`" in bench.log() or f"refused. `{name}`" in bench.log()
        )
    assert bench.state() == "active"

    values = bench.call(GetParameters, "get_parameters", GetParameters.Request(names=names)).values
    dump = {name: parameter_value_to_python(v) for name, v in zip(names, values, strict=True)}
    assert repr(dump["position_weight"]) == "2.0"
    (tmp_path / "dump.yaml").write_text(yaml.dump({"/**": {"ros__parameters": dump}}))
    assert not Controller.from_config(tmp_path / "dump.yaml").settings.learning
    again = make_bench()
    again.start(config=tmp_path / "dump.yaml", autostart=False)
    assert again.change("configure")


def shuffled_with_garbage(message):
    rows = [
        *zip(message.name, message.position, message.velocity, strict=True),
        ("gripper", 7.0, 7.0),
    ]
    random.shuffle(rows)
    message.name, message.position, message.velocity = map(list, zip(*rows, strict=True))
    message.effort = [float("nan"), 1e9, -5.0]
    return [message, JointState(name=["wheel"], position=[1.0]), JointState(name=message.name)]


def split_and_an_hour_off(message):
    message.header.stamp.sec -= 3600
    halves = [copy.deepcopy(message) for _ in message.name]
    for j, half in enumerate(halves):
        half.name, half.position, half.velocity = (
            [message.name[j]],
            [message.position[j]],
            [message.velocity[j]],
        )
    return halves


def unstamped_and_without_velocity(message):
    message.header.stamp, message.velocity = Time().to_msg(), []
    return [message]


@pytest.mark.parametrize(
    ("edit", "rate", "qos"),
    [
        (
            shuffled_with_garbage,
            100,
            QoSProfile(depth=9, reliability=ReliabilityPolicy.BEST_EFFORT),
        ),
        (
            split_and_an_hour_off,
            40,
            QoSProfile(depth=9, durability=DurabilityPolicy.TRANSIENT_LOCAL),
        ),
        (unstamped_and_without_velocity, 200, 9),
    ],
)
def test_it_copes_with_real_drivers(make_bench, edit, rate, qos):
    bench = make_bench(rate=rate, qos=qos, position_noise=0.0005)
    bench.edit = edit
    bench.activate()
    bench.holds(UPRIGHT, 0.15)
    assert bench.log().count("no stamps") == (edit is unstamped_and_without_velocity)
    assert bench.log().count("lacks velocities") == (edit is unstamped_and_without_velocity)


def test_sim_time_may_pause_and_go_back(make_bench):
    bench = make_bench(sim_time=True)
    bench.activate(watchdog=True)
    bench.holds(UPRIGHT, 0.1)
    bench.paused = True
    bench.spin(1.5)
    bench.paused = False
    bench.holds(UPRIGHT, 0.1)
    points = int(bench.status["points"])
    bench.t = 75.0
    bench.spin(0.5)
    assert int(bench.status["points"]) > points / 2  # the model stays; a refit may drop a few
    bench.plant.reset()
    bench.t = 50.0
    bench.holds(UPRIGHT, 0.1)
    assert bench.state() == "active"
    assert "Taking over" not in bench.log("watchdog")


def test_it_keeps_its_rate_with_state_and_clock_at_1_khz_through_a_refit(make_bench):
    bench = make_bench(rate=1000, sim_time=True)
    process = bench.activate(feedback_rate=50.0)  # so that each command is a step
    bench.holds(UPRIGHT, 0.1)
    bench.until(lambda: bench.refits, 90)
    assert np.median(np.diff([t for t, _ in bench.commands])) == pytest.approx(0.02, rel=0.25)

    missed = int(bench.status["missed_deadlines"])
    process.send_signal(signal.SIGSTOP)
    bench.spin(0.15)
    process.send_signal(signal.SIGCONT)
    bench.until(lambda: int(bench.status["missed_deadlines"]) >= missed + 5)
    assert bench.state() == "active"


def test_an_arm_takes_every_kind_of_goal_and_saves_its_model(make_bench, tmp_path):
    bench, path = make_bench("puma560"), tmp_path / "puma.pimodel"
    bench.activate(model_path=path)
    names, place = list(bench.plant.robot.joints), bench.plant.frame.pose(PUMA_POSE)[:3, 3]
    tour = [
        trajectory_point(t, PUMA_POSE + 0.4 * (-1) ** t, np.zeros(0), np.zeros(0)) for t in (1, 2)
    ]
    bench.send("trajectory", JointTrajectory(joint_names=names, points=tour))
    bench.holds(PUMA_POSE + 0.4, 0.005, 0.1)
    for goal in (PUMA_POSE - 0.1, PUMA_POSE + 0.1):
        bench.send("goal", JointState(name=names[::-1], position=goal[::-1].tolist()))
        bench.holds(goal, 0.005)
    bench.send("composite_goal", JointState(position=PUMA_POSE.tolist()))
    bench.holds(PUMA_POSE, 0.04)

    points = [
        trajectory_point(t, PUMA_POSE + 0.2 * t, np.zeros(0), np.zeros(0)) for t in (0.5, 1.0)
    ]
    bench.send("trajectory", JointTrajectory(joint_names=names, points=points))
    bench.holds(PUMA_POSE + 0.2, 0.005, 0.3)

    bench.send("trajectory", JointTrajectory(joint_names=names, points=points * 3000))
    bench.until(lambda: "Send fewer points" in bench.message)

    pose = PoseStamped()
    pose.header.frame_id, pose.pose.orientation.w = "world", 0.0
    pose.pose.position.x, pose.pose.position.y, pose.pose.position.z = place
    bench.send("goal_pose", pose)
    bench.until(
        lambda: np.linalg.norm(bench.plant.frame.pose(bench.plant.q)[:3, 3] - place) < 0.002
    )

    assert bench.call(Trigger, "save_model").success
    loaded = Controller.from_config("puma560")
    loaded.load(path)
    assert len(loaded._mpc.library.controllers) >= 2
    assert bench.call(Trigger, "reset_model").success
    assert bench.call(Trigger, "rollback_model").success
    path.unlink()
    assert bench.change("deactivate")
    bench.until(path.exists)

    path.write_bytes(path.read_bytes()[:500])
    assert not bench.call(Trigger, "save_model").success
    assert bench.change("cleanup")
    assert not bench.change("configure")
    assert "truncated" in bench.log()
    assert path.stat().st_size == 500
