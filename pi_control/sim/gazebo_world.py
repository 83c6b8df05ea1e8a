"""A Gazebo world for any rig: its URDF, with the simulated plant's masses and friction.

SDF has no rotor inertia, so each rotor's is added to its link, about the joint's axis. That is
exact for the joint's own entry of the mass matrix, and overstates what the joints before it
carry. To keep the triangle inequality, half as much is added about the other two axes.
"""

import xml.etree.ElementTree as ET

import numpy as np
from scipy.spatial.transform import Rotation

from pi_control.numerics.compiled import Array
from pi_control.resources import read_bytes, resolve
from pi_control.robot.kinematics import Frame
from pi_control.robot.rigid_body import LINK_PARAMETERS
from pi_control.sim.plant import Plant

MODEL = "rig"
_INERTIA_KEYS = "ixx", "ixy", "ixz", "iyy", "iyz", "izz"


def _add(parent: ET.Element, tag: str, content: object = None, **attributes: str) -> ET.Element:
    element = ET.SubElement(parent, tag, attributes)
    if content is not None:
        element.text = " ".join(map(str, np.atleast_1d(np.asarray(content)).tolist()))
    return element


def _pose(matrix: Array) -> Array:
    return np.append(matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_quat())


def _origin(element: ET.Element) -> Array:
    origin, matrix = element.find("origin"), np.eye(4)
    if origin is not None:
        xyz, rpy = (
            np.array(origin.get(key, "0 0 0").split(), dtype=float) for key in ("xyz", "rpy")
        )
        matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", rpy).as_matrix(), xyz
    return matrix


def build_world(urdf: ET.Element, plant: Plant) -> str:
    """The SDF text. Gazebo starts every joint at 0, so its zero is the plant's present pose."""
    root = ET.fromstring(read_bytes(resolve("package://pi_control/config/gazebo/world.sdf")))
    robot, model = plant.robot, _add(root[0], "model", name=MODEL)
    joints = {joint.get("name"): joint for joint in urdf.findall("joint")}
    children = [joints[name].findall("child")[0].get("link", "") for name in robot.joints]
    frames = [Frame(robot, child) for child in children]
    base = _add(model, "link", name="base")
    anchor = _add(model, "joint", name="anchor", type="fixed")
    _add(anchor, "parent", "world")
    _add(anchor, "child", "base")
    links = {-1: (base, np.eye(4))}
    parameters, n = plant.parameters, len(robot.joints)
    for j, (name, frame) in enumerate(zip(robot.joints, frames, strict=True)):
        axis_element, index = joints[name].find("axis"), robot.order[j]
        axis = np.array(
            ("1 0 0" if axis_element is None else axis_element.get("xyz", "")).split(), float
        )
        link, pose = _add(model, "link", name=f"link{index}"), frame.pose(plant.q)
        links[index] = link, pose
        _add(link, "pose", _pose(pose), rotation_format="quat_xyzw")
        own = parameters[LINK_PARAMETERS * index :][:LINK_PARAMETERS]
        _add_inertial(
            link, own, parameters[index - n], axis / np.linalg.norm(axis), robot.revolute[j]
        )
        _add_joint(model, plant, j, axis)
    for source in urdf.findall("link"):
        frame = Frame(robot, source.get("name", ""))
        link, pose = links[frame.joint_index]
        for visual in source.findall("visual"):
            _add_visual(link, visual, np.linalg.solve(pose, frame.pose(plant.q) @ _origin(visual)))
    return ET.tostring(root, encoding="unicode")


def _add_inertial(
    link: ET.Element, parameters: Array, rotor: float, axis: Array, revolute: bool
) -> None:
    mass = max(parameters[0], 1e-3)
    centre = parameters[1:4] / mass
    inertia = parameters[4:][[0, 1, 3, 1, 2, 4, 3, 4, 5]].reshape(3, 3)
    inertia = inertia - mass * (centre @ centre * np.eye(3) - np.outer(centre, centre))
    inertia += 0.5 * rotor * revolute * (np.eye(3) + np.outer(axis, axis))
    low, middle, high = np.linalg.eigvalsh(inertia)
    inertia += (max(high - low - middle, 0.0) + 1e-6) * np.eye(3)
    inertial = _add(link, "inertial")
    _add(inertial, "pose", [*centre, 0, 0, 0])
    _add(inertial, "mass", mass + rotor * (not revolute))
    tensor = _add(inertial, "inertia")
    for key, value in zip(_INERTIA_KEYS, inertia[np.triu_indices(3)], strict=True):
        _add(tensor, key, value)


def _add_joint(model: ET.Element, plant: Plant, j: int, direction: Array) -> None:
    robot, index = plant.robot, plant.robot.order[j]
    parent = robot.model.parents[int(index) + 1] - 1
    joint = _add(
        model, "joint", name=f"joint{j}", type="revolute" if robot.revolute[j] else "prismatic"
    )
    _add(joint, "parent", "base" if parent < 0 else f"link{parent}")
    _add(joint, "child", f"link{index}")
    axis = _add(joint, "axis")
    _add(axis, "xyz", direction)
    limit, dynamics = _add(axis, "limit"), _add(axis, "dynamics")
    _add(limit, "lower", max(robot.min_position[j] - plant.q[j], -1e16))
    _add(limit, "upper", min(robot.max_position[j] - plant.q[j], 1e16))
    _add(dynamics, "damping", plant.per_joint("viscous")[j])
    _add(dynamics, "friction", plant.per_joint("coulomb")[j])


def _add_visual(link: ET.Element, source: ET.Element, pose: Array) -> None:
    """Boxes, cylinders and spheres; a mesh is left out."""
    shape, colour = source.find("geometry/*"), source.find("material/color")
    if shape is None or shape.tag == "mesh":
        return
    visual = _add(link, "visual", name=f"visual{len(link)}")
    _add(visual, "pose", _pose(pose), rotation_format="quat_xyzw")
    geometry = _add(_add(visual, "geometry"), shape.tag)
    for key, value in shape.attrib.items():
        _add(geometry, key, value)
    material = _add(visual, "material")
    for kind in ("ambient", "diffuse"):
        _add(material, kind, "0.7 0.7 0.7 1" if colour is None else colour.get("rgba"))
