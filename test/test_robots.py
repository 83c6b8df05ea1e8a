import numpy as np
import pytest
from rigs import ARM, ARM_JOINTS, Loop, arm, joint, link, plant_for, reach, urdf

from pi_control import Controller, InputError
from pi_control.robot.rigid_body import RigidBody

ARM_GOAL = np.array([-0.6, 0.8, 0.1, 0.4])


def test_the_puma_has_the_geometry_and_energy_of_its_dh_table():
    d, a = [0.67183, 0, 0.15005, 0.4318, 0, 0], [0, 0.4318, 0.0203, 0, 0, 0]
    twists, masses = np.radians([90, 0, -90, 90, -90, 0]), [0, 17.4, 4.8, 0.82, 0.34, 0.09]
    centres = [
        [0, 0, 0],
        [-0.3638, 0.006, 0.2275],
        [-0.0203, -0.0141, 0.07],
        [0, 0.019, 0],
        [0, 0, 0],
        [0, 0, 0.032],
    ]

    def chain(q):
        pose, energy = np.eye(4), 0.0
        for i in range(6):
            c, s, ct, st = np.cos(q[i]), np.sin(q[i]), np.cos(twists[i]), np.sin(twists[i])
            pose = pose @ [
                [c, -s * ct, s * st, a[i] * c],
                [s, c * ct, -c * st, a[i] * s],
                [0, st, ct, d[i]],
                [0, 0, 0, 1],
            ]
            energy += 9.81 * masses[i] * (pose @ [*centres[i], 1])[2]
        return pose, energy

    controller = Controller.from_config("puma560")
    for q in controller.robot.sample_positions(5):
        gravity = [(chain(q + h)[1] - chain(q - h)[1]) / 2e-6 for h in 1e-6 * np.eye(6)]
        np.testing.assert_allclose(controller.end_effector.pose(q), chain(q)[0], atol=1e-8)
        np.testing.assert_allclose(controller._model.holding_effort(q), gravity, atol=1e-5)


@pytest.mark.parametrize("compensated", [False, True])
def test_a_new_arm_holds_its_pose_then_reaches_with_default_settings(compensated):
    controller = arm(gravity_compensated=compensated)
    plant = plant_for(controller, payload_mass=0.3, coulomb=(0.3,), viscous=(0.2,))
    start, loop = plant.q.copy(), Loop(controller, plant).probe()
    assert np.abs(np.array(loop.positions) - start).max() < 0.15
    assert np.abs(np.array(loop.run(1.5).positions[-75:]) - start).max() < 0.05
    assert (abs(loop.efforts[-1][3]) < 3.0) == compensated
    assert reach(controller, plant, ARM_GOAL).distances_m[-1] < 0.001


def test_a_continuous_joint_goes_the_short_way_and_a_wide_one_does_not_wrap():
    wide = {"joint": {"yaw": {"min_position": -6.3, "max_position": 6.3}}}
    for parameters, end in (({}, 2 * np.pi - 3.0), (wide, -3.0)):
        controller = arm(**parameters)
        plant = plant_for(controller, start=(0.0, 3.0, 0.0, 0.0))
        reach(controller, plant, [0.0, -3.0, 0.0, 0.0], 5.0)  # with the probe
        assert plant.q[1] == pytest.approx(end, abs=0.01)


def test_other_joints_are_locked_and_keep_their_mass():
    tree = ARM.replace(
        "</robot>",
        link("finger", 0.5)
        + link("thumb", 0.5)
        + link("other_arm", 9.0)
        + joint("grip", "tool", "finger")
        + joint("follow", "tool", "thumb", "continuous", extra='<mimic joint="grip"/>')
        + joint("other", "base", "other_arm")
        + "</robot>",
    )
    bare, handed = arm(), arm(robot_description=tree)
    extra = handed._model.holding_effort(np.zeros(4)) - bare._model.holding_effort(np.zeros(4))
    assert extra[0] == pytest.approx(-9.81 * 1.0 * (0.3 + 0.1 + 0.3 + 0.15), rel=1e-5)
    folded = arm(robot_description=tree, joint={"grip": {"locked_position": np.pi / 2}})
    extra = folded._model.holding_effort(np.zeros(4)) - handed._model.holding_effort(np.zeros(4))
    assert extra[0] == pytest.approx(9.81 * 0.5 * 0.15, rel=1e-4)
    with pytest.raises(InputError, match="'follow' mimics 'grip'"):
        arm(robot_description=tree, joints=[*ARM_JOINTS, "follow"])


def test_a_single_joint_works():
    controller = arm(joints=["shoulder"])
    assert reach(controller, plant_for(controller), [1.0]).distances_m[-1] < 0.002


def test_every_defect_is_named_with_its_fix_in_one_message():
    broken = urdf(
        link("a"),
        link("b"),
        '<link name="c"/>',
        joint("weak", "base", "a", limit='<limit lower="-1" upper="1" effort="0" velocity="1"/>'),
        joint("endless", "a", "b", "continuous", limit='<limit effort="inf" velocity="1"/>'),
        joint("hollow", "b", "c", limit=""),
    )
    joints = ["weak", "endless", "hollow"]
    with pytest.raises(InputError) as caught:
        arm(robot_description=broken, joints=[*joints, "hollwo"])
    fixes = ["weak.max_effort", "endless.max_effort", "hollow.min_position", "hollow.rotor_inertia"]
    assert all(fix in str(caught.value) for fix in [*fixes, "Did you mean 'hollow'"])
    mended = {name: {"max_effort": 5} for name in joints}
    mended["hollow"].update(min_position=-1, max_position=1, rotor_inertia=0.01)
    controller = arm(robot_description=broken, joints=joints, joint=mended)
    assert np.abs(controller.step(0, np.zeros(3), np.zeros(3))).max() <= 5


def test_the_prior_none_needs_no_inertials():
    hollow = urdf('<link name="a"/>', joint("hinge", "base", "a", axis="0 0 1"))
    controller = arm(robot_description=hollow, joints=["hinge"], prior="none")
    assert np.isfinite(controller.step(0, [0], [0])).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<mass value="1.5"/>', '<mass value="1,5"/>', "link 'upper'.*decimal points"),
        ('<mass value="1.5"/>', '<mass value="-1"/>', "negative"),
        ('<mass value="1.5"/>', "", "has no <inertial/mass>"),
        ('<parent link="upper"/>', '<parent link="uper"/>', "'uper', which is not defined"),
        ('xyz="0 0 1"', 'xyz="0 0 0"', "zero <axis>"),
        ('name="reach"', 'name="elbow"', "two joints are named"),
        ("</robot>", "", "not valid XML"),
        ("</robot>", '<link name="stray"/></robot>', "one tree"),
    ],
)
def test_malformed_urdfs_are_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        arm(robot_description=ARM.replace(old, new))


def test_xacro_from_a_file_and_from_text(tmp_path):
    text = ARM.replace(
        '<robot name="arm">',
        '<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">'
        '<xacro:property name="m" value="0.75"/>',
    ).replace('"1.5"', '"${2 * m}"')
    (tmp_path / "arm.urdf.xacro").write_text(text)
    expected = RigidBody(arm().robot).parameters()
    for source in ({"urdf": tmp_path / "arm.urdf.xacro"}, {"robot_description": text}):
        np.testing.assert_allclose(RigidBody(arm(**source).robot).parameters(), expected)
    with pytest.raises(InputError, match="xacro failed"):
        arm(robot_description=text.replace("2 * m", "2 * n"))


def test_a_link_may_have_its_joints_name():
    description = urdf(link("wrist"), joint("wrist", "base", "wrist"))
    controller = arm(robot_description=description, joints=["wrist"], end_effector="wrist")
    np.testing.assert_allclose(controller.end_effector.pose(np.zeros(1))[:3, 3], [0.3, 0, 0])
