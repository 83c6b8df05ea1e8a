"""What looks wrong in a URDF, though the controller can run on it."""

import xml.etree.ElementTree as ET

import numpy as np

from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot

_MAX_RADIUS_M = 0.99  # of gyration; mass 1 with inertia 1 is the usual placeholder
_TENSOR = ["ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz"]


def link_warnings(urdf: ET.Element, joints: list[str]) -> list[str]:
    """Of the links that `joints` move."""
    hinges = [
        (
            joint.get("name"),
            *(e.get("link") for tag in ("parent", "child") for e in joint.findall(tag)[:1]),
        )
        for joint in urdf.findall("joint")
    ]
    carried = direct = {child for name, _, child in hinges if name in joints}
    while beyond := {child for _, parent, child in hinges if parent in carried} - carried:
        carried = carried | beyond
    warnings = []
    for link in urdf.findall("link"):
        name = link.get("name")
        mass = link.find("inertial/mass")
        inertia = link.find("inertial/inertia")
        mass_kg = 0.0 if mass is None else float(mass.attrib["value"])
        if name not in carried:
            continue
        if inertia is None or not mass_kg:
            if name in direct or link.find("visual") is not None:
                warnings.append(f"link '{name}' moves but has no mass. Give it an <inertial>.")
            continue
        tensor = np.reshape([float(inertia.attrib[key]) for key in _TENSOR], (3, 3))
        least, middle, most = np.linalg.eigvalsh(tensor)
        if least < -1e-9 or most > 1.01 * (least + middle) + 1e-9:
            warnings.append(
                f"link '{name}' has an inertia that no body can have: its principal moments are "
                f"{least:.3g}, {middle:.3g} and {most:.3g}. Export it again."
            )
        elif least > mass_kg * _MAX_RADIUS_M**2:
            warnings.append(
                f"link '{name}' has the inertia of a body over 2 m across. "
                "If that is a placeholder or in other units, correct it."
            )
    return warnings


def joint_warnings(robot: Robot) -> list[str]:
    body, rest = RigidBody(robot), np.zeros(len(robot.joints))
    weight = np.abs([body.torque(q, rest, rest) for q in robot.sample_positions(100)]).max(axis=0)
    warnings = []
    for j, limit in zip(robot.actuated, robot.max_effort, strict=True):
        name = robot.joints[j]
        if weight[j] > limit:
            warnings.append(
                f"joint '{name}' needs an effort of up to {weight[j]:.3g} against gravity, and its "
                f"limit is {limit:g}. Check the masses and the limit."
            )
        if np.isinf(robot.max_velocity[j]):
            warnings.append(f"joint '{name}' has no speed limit. Set joint.{name}.max_velocity.")
    return warnings
