"""Arms of `example-robot-data`, with their URDFs as they come, and what those leave out."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
from mujoco_arm import PUMA, Arm

(_ROBOTS,) = Path(sys.prefix).glob(
    "lib/*/site-packages/cmeel.prefix/share/example-robot-data/robots"
)


def _arm(file: str, joints: list[str], tool: str, home: tuple, payload_kg: float, *spans) -> Arm:
    """`spans` has the rotor inertia, Coulomb and viscous friction, from the base to the wrist."""
    hidden = (tuple(np.linspace(*span, len(joints))) for span in spans)
    return Arm((_ROBOTS / file).read_text(), tuple(joints), tool, {}, home, *hidden, payload_kg)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{j}" for j in range(1, count + 1)]


_UR = ["shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]
_SO = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"]
_BAXTER = [f"left_{name}" for name in ("s0", "s1", "e0", "e1", "w0", "w1", "w2")]
# fmt: off
_Z1 = _arm("z1_description/urdf/z1.urdf", _numbered("joint", 6), "gripperStator",
           (0.0, 1.4, -1.2, 0.0, 0.0, 0.0), 2.0, (0.04, 0.01), (0.5, 0.2), (0.1, 0.1))
ARMS = {
    "PUMA": PUMA,
    "Panda": _arm("panda_description/urdf/panda.urdf", _numbered("panda_joint", 7),
                  "panda_hand_tcp", (0.0, 0.0, 0.0, -1.9, 0.0, 1.9, 0.8), 2.27,  # and the hand
                  (0.6, 0.2), (1.0, 0.3), (0.6, 0.15)),
    "Z1": _Z1,
    "Z1, direct": dataclasses.replace(_Z1, rotor=tuple(np.divide(_Z1.rotor, 6))),
    "SO-101": _arm("so_arm_description/urdf/so101.urdf", _SO, "gripper_frame_link",
                   (0.0, 0.0, 0.0, 0.5, 0.0), 0.3, (0.028, 0.028), (0.05, 0.05), (0.6, 0.6)),
    "xArm7": _arm("xarm_description/urdf/xarm7.urdf", _numbered("joint", 7), "link_eef",
                  (0.0, -0.2, 0.0, 1.2, 0.0, 1.2, 0.0), 3.5, (0.5, 0.1), (2.0, 0.5), (1.0, 0.3)),
    "UR5": _arm("ur_description/urdf/ur5_robot.urdf", [f"{name}_joint" for name in _UR], "tool0",
                (0.0, -1.3, 1.5, -1.6, -1.5, 0.0), 5.0, (2.0, 0.2), (8.0, 1.5), (4.0, 0.5)),
    "Baxter": _arm("baxter_description/urdf/baxter.urdf", _BAXTER, "left_gripper",
                   (0.0, -0.55, 0.0, 1.3, 0.0, 0.8, 0.0), 2.2, (0.3, 0.05), (1.5, 0.3), (1.0, 0.2)),
    "Jaco 2": _arm("kinova_description/robots/kinova.urdf", _numbered("j2s6s200_joint_", 6),
                   "j2s6s200_end_effector", (0.0, 2.9, 1.3, -2.0, 1.6, 0.5), 1.6,
                   (0.8, 0.2), (3.0, 1.0), (3.0, 1.0)),
}
# fmt: on
# Springs carry its shoulder, which the plant lacks. So that motor is given their strength too.
ARMS["Baxter"].parameters["joint"] = {"left_s1": {"max_effort": 100.0}}
