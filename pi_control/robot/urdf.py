"""Reading a URDF or xacro, and naming its defects before Pinocchio meets them."""

import math
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from xml.parsers.expat import ExpatError

from pi_control.errors import InputError, raise_problems
from pi_control.resources import read_bytes, resolve

MOVING_TYPES = ("revolute", "continuous", "prismatic")


@dataclass(frozen=True)
class UrdfJoint:
    """What the URDF says of one joint that is not fixed. An absent limit is None."""

    kind: str
    lower: float | None
    upper: float | None
    effort: float | None
    velocity: float | None
    damping: float
    friction: float
    mimics: str | None


def read_urdf(address: str, text: str = "") -> ET.Element:
    """The <robot> element of the file at `address`, or of `text`, with xacro macros expanded."""
    subject = f"URDF {address}" if address else "robot_description"
    source = read_bytes(resolve(address)) if address else text
    try:
        root = ET.fromstring(source.lstrip())
    except (ET.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{subject} is not valid XML: {error}. Fix it there.") from error
    if root.tag != "robot":
        raise InputError(f"{subject} starts with <{root.tag}>; a URDF starts with <robot>.")
    if address.endswith(".xacro") or any("xacro}" in element.tag for element in root.iter()):
        root = _expand_xacro(root, address, subject)
    raise_problems(subject, _number_problems(root) + _tree_problems(root))
    return root


def _expand_xacro(root: ET.Element, address: str, subject: str) -> ET.Element:
    try:
        import xacro
    except ImportError as error:
        raise InputError(f"{subject} uses xacro. Install it: pip install xacro") from error
    try:
        if address:
            return ET.fromstring(xacro.process_file(str(resolve(address))).toxml())
        ET.register_namespace("xacro", "http://www.ros.org/wiki/xacro")
        document = xacro.parse(ET.tostring(root, encoding="unicode"))
        xacro.process_doc(document)
        return ET.fromstring(document.toxml())
    except (xacro.XacroException, ExpatError) as error:
        raise InputError(f"{subject}: xacro failed: {error}. Fix the macro.") from error


_NUMBERS = {
    "link": {
        "inertial/mass": {"value": 1},
        "inertial/origin": {"xyz": 3, "rpy": 3},
        "inertial/inertia": dict.fromkeys(("ixx", "ixy", "ixz", "iyy", "iyz", "izz"), 1),
    },
    "joint": {
        "origin": {"xyz": 3, "rpy": 3},
        "axis": {"xyz": 3},
        "limit": dict.fromkeys(("lower", "upper", "effort", "velocity"), 1),
        "dynamics": {"damping": 1, "friction": 1},
    },
}


def _number_problems(root: ET.Element) -> list[str]:
    """urdfdom drops an <inertial> that it cannot read and carries on, so we read it first."""
    problems = []
    for kind, tags in _NUMBERS.items():
        for owner in root.findall(kind):
            subject = f"{kind} '{owner.get('name')}'"
            for path, attributes in tags.items():
                element = owner.find(path)
                required = path in ("inertial/mass", "inertial/inertia")
                if element is None:
                    if required and owner.find("inertial") is not None:
                        problems.append(f"{subject} has no <{path}>. Add it.")
                    continue
                for attribute, count in attributes.items():
                    text = element.get(attribute)
                    if text is None and not required:
                        continue
                    numbers = _numbers(text or "", allow_infinite=path == "limit")
                    if len(numbers) != count or (path == "inertial/mass" and numbers[0] < 0):
                        problems.append(
                            f'{subject} has <{element.tag} {attribute}="{text or ""}">. '
                            f"Write {count} number(s), with decimal points; no mass is negative."
                        )
                    else:
                        element.set(attribute, " ".join(map(repr, numbers)))
    return problems


def _numbers(text: str, allow_infinite: bool) -> list[float]:
    try:
        numbers = [float(word) for word in text.split()]
    except ValueError:
        return []
    usable = all(math.isfinite(x) or (allow_infinite and math.isinf(x)) for x in numbers)
    return numbers if usable else []


def _tree_problems(root: ET.Element) -> list[str]:
    problems = []
    names = {kind: [e.get("name", "") for e in root.findall(kind)] for kind in ("link", "joint")}
    for kind, used in names.items():
        for name in sorted({name for name in used if used.count(name) > 1}):
            problems.append(f"two {kind}s are named '{name}'. Rename one.")
    children = set()
    for joint in root.findall("joint"):
        subject = f"joint '{joint.get('name')}'"
        for role in ("parent", "child"):
            element = joint.find(role)
            link = None if element is None else element.get("link")
            if link not in names["link"]:
                problems.append(f"{subject} has the {role} link '{link}', which is not defined.")
            if role == "child":
                children.add(link)
        axis = joint.find("axis")
        moves = joint.get("type") in MOVING_TYPES
        if moves and axis is not None and _numbers(axis.get("xyz", ""), False) == [0, 0, 0]:
            problems.append(f"{subject} has a zero <axis>. Give it a direction.")
    roots = [link for link in names["link"] if link not in children]
    if len(roots) != 1 and not problems:
        problems.append(f"the links must form one tree, but the roots are {roots}. Join them.")
    return problems


def moving_joints(root: ET.Element) -> dict[str, UrdfJoint]:
    """Every joint that is not fixed, by name."""

    def number(joint: ET.Element, tag: str, attribute: str) -> float | None:
        element = joint.find(tag)
        text = None if element is None else element.get(attribute)
        return None if text is None else float(text)

    joints = {}
    for joint in root.findall("joint"):
        if joint.get("type") != "fixed":
            mimic = joint.find("mimic")
            joints[joint.get("name", "")] = UrdfJoint(
                kind=joint.get("type", ""),
                lower=number(joint, "limit", "lower"),
                upper=number(joint, "limit", "upper"),
                effort=number(joint, "limit", "effort"),
                velocity=number(joint, "limit", "velocity"),
                damping=number(joint, "dynamics", "damping") or 0.0,
                friction=number(joint, "dynamics", "friction") or 0.0,
                mimics=None if mimic is None else mimic.get("joint"),
            )
    return joints


def rigid_body_xml(root: ET.Element) -> str:
    """The geometry and inertia alone, with one coordinate a joint, for Pinocchio.

    It cannot tell a link from a joint of the same name, so such a link's name gains a space.
    """
    joints = {joint.get("name") for joint in root.findall("joint")}

    def distinct(link: str) -> str:
        return f"{link} " if link in joints else link

    bare = ET.Element("robot", name=root.get("name", "robot"))
    for link in root.findall("link"):
        ET.SubElement(bare, "link", name=distinct(link.get("name", ""))).extend(
            link.findall("inertial")
        )
    for joint in root.findall("joint"):
        kind = joint.get("type", "").replace("continuous", "revolute")
        kind = kind if kind in MOVING_TYPES else "fixed"
        copy = ET.SubElement(bare, "joint", name=joint.get("name", ""), type=kind)
        copy.extend(e for e in joint if e.tag in ("origin", "axis"))
        for end in (e for e in joint if e.tag in ("parent", "child")):
            ET.SubElement(copy, end.tag, link=distinct(end.get("link", "")))
        ET.SubElement(copy, "limit", lower="-1", upper="1", effort="1", velocity="1")
    return ET.tostring(bare, encoding="unicode")
