import numpy as np
import pytest
from rigs import ARM, Loop, simulated

from pi_control import Controller, InputError
from pi_control.settings.controller import JOINT_PARAMETERS
from pi_control.settings.parsing import PARAMETERS

CONFIG = """/**:
  ros__parameters:
    urdf: arm.urdf  # beside this file
    joints: [shoulder, elbow]
    gravity_compensated: false
    goal: [0.0, 0.5]
    rate: 100.0
    temperature: 0.001
    joint:
      elbow: {weight: 2.0}
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "arm.urdf").write_text(ARM)

    def load_text(text, encoding="utf-8"):
        (tmp_path / "arm.yaml").write_bytes(text.encode(encoding))
        return Controller.from_config(tmp_path / "arm.yaml").settings

    return load_text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("100.0", "100"),
        ("0.001", "1e-3"),
        ("[0.0, 0.5]", "[0, 5e-1]"),
        ("false", "False"),
        ("\n", "\r\n"),
        ("/**:", "\ufeff/**:"),
        ("/**:", "pi_controller:"),
        ("joint:\n      elbow: {weight: 2.0}", "joint.elbow.weight: 2\n    use_sim_time: true"),
    ],
)
def test_a_config_as_people_type_it_means_the_same(load, old, new):
    assert load(CONFIG.replace(old, new)) == load(CONFIG)


def test_a_config_saved_as_utf_16_means_the_same(load):
    assert load(CONFIG, "utf-16") == load(CONFIG)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("temperature", "temprature", "Did you mean 'temperature'"),
        ("weight", "wieght", "Did you mean 'weight'"),
        ("100.0", "0", "`rate` is 0, but must be from 5 to 1000"),
        ("0.001", "0,001", "`temperature` has '0,001'"),
        ("    gravity_compensated: false\n", "", "`gravity_compensated` is not set"),
        ("ros__parameters", "ros_parameters", "outside `ros__parameters`"),
        ("    rate", "    rate: 50\n    rate", "`rate` is set twice"),
        ("    rate", "\trate", "indent with spaces"),
        ("100.0", "", "`rate` has no value"),
        ("arm.urdf", "missing.urdf", "Cannot read"),
        ("[0.0, 0.5]", "[0.0]", "The goal"),
        ("[shoulder, elbow]", "shoulder, elbow", "must be a list"),
        ("[0.0, 0.5]", "&a [*a]", "aliases"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CONFIG.replace(old, new))


def test_an_unknown_rig_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'cartpole'"):
        Controller.from_config("cart_pole")


def test_only_live_parameters_can_be_tuned():
    controller = Controller.from_config("cartpole")
    controller.tune(rate=50)
    for change, message in (({"rate": 60}, "fixed once"), ({"joint.cat.weight": 1}, "'cart'")):
        with pytest.raises(InputError, match=message):
            controller.tune(**change)


def test_tuning_acts_at_once_and_keeps_the_warm_start():
    same, tuned, untouched = (Loop(*simulated("cartpole")).run(3.0) for _ in range(3))
    same.controller.tune(horizon=same.controller.settings.horizon)
    tuned.controller.tune(horizon=55, position_weight=1.5)
    for loop in (same, tuned, untouched):
        loop.run(0.02)
    assert same.efforts[-1] == untouched.efforts[-1]
    assert tuned.controller.plan.knots == 55
    assert 0 < abs(tuned.efforts[-1] - untouched.efforts[-1]) < 0.5


@pytest.mark.parametrize("rig", ["cartpole", "puma560"])
@pytest.mark.parametrize("touches", [False, True])
def test_both_ends_of_every_live_range_give_finite_efforts_in_the_limits(rig, touches):
    loop, rng = Loop(*simulated(rig, refit_period=100)), np.random.default_rng(0)
    loop.controller.tune(expect_contact=touches)
    name = loop.controller.joints[0]
    live = {**PARAMETERS, f"joint.{name}.weight": JOINT_PARAMETERS["weight"]}
    ranges = {key: p.bounds for key, p in live.items() if p.live and p.bounds and key != "sweeps"}
    if not touches:  # the payload outweighs the least of it, which is rightly a fault
        del ranges["max_contact_force"]
    for _ in range(40):
        loop.controller.tune(**{key: bounds[rng.integers(2)] for key, bounds in ranges.items()})
        loop.run(0.04)
    assert (np.abs(loop.efforts) <= loop.controller.robot.max_effort).all()
    assert not loop.controller.fault
