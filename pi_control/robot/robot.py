"""A checked robot: the joints under control, their limits and their rigid-body model."""

import functools
import math
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from pi_control.errors import InputError, raise_problems, suggest
from pi_control.numerics import Array
from pi_control.robot.urdf import MOVING_TYPES, UrdfJoint, moving_joints, read_urdf, rigid_body_xml
from pi_control.settings.controller import Settings

_MARGIN = 0.005  # of the range

Overrides = Mapping[str, Mapping[str, float]]


class Layout(NamedTuple):
    """The parts of a state (q, v, u), the first two also of a reference. Kernels use `split`."""

    q: slice
    v: slice
    u: slice
    x: slice  # q and v
    size: int  # of a state


@dataclass(frozen=True)
class Robot:
    """n joints, m of them actuated. Arrays follow `joints`; effort arrays follow `actuated`.

    Units are rad and N·m for a revolute joint, m and N for a prismatic one. No limit is infinite
    by accident: only a continuous joint has no range, and every motor has a finite effort.
    """

    joints: tuple[str, ...]
    actuated: Array  # (m,) indices into joints
    revolute: Array  # (n,) bool
    wraps: Array  # (n,) bool: continuous joints
    min_position: Array  # (n,)
    max_position: Array  # (n,)
    max_velocity: Array  # (n,) per second
    max_effort: Array  # (m,)
    max_effort_rate: Array  # (m,) per second
    damping: Array  # (n,) the URDF's viscous friction
    friction: Array  # (n,) the URDF's Coulomb friction
    model: Any  # pinocchio.Model, in Pinocchio's order
    order: Array  # (n,) each joint's index in that model

    @property
    def actuated_joints(self) -> tuple[str, ...]:
        return tuple(self.joints[j] for j in self.actuated)

    @functools.cached_property
    def layout(self) -> Layout:
        n, m = len(self.joints), len(self.actuated)
        x, size = 2 * n, 2 * n + m
        return Layout(slice(0, n), slice(n, x), slice(x, size), slice(0, x), size)

    @functools.cached_property
    def margin(self) -> Array:
        """(n,) how far the robot is kept from each end of a range."""
        return np.where(self.wraps, 0.0, _MARGIN * (self.max_position - self.min_position))

    @property
    def allowed_range(self) -> tuple[Array, Array]:
        return self.min_position + self.margin, self.max_position - self.margin

    @functools.cached_property
    def bears_weight(self) -> bool:
        """Whether gravity loads a motor in some pose."""
        model = pin.Model(self.model)
        for j in range(1, model.njoints):  # a URDF may omit a mass that lies off the axis
            model.inertias[j] += pin.Inertia(0.1, np.array([0.1, 0.2, 0.3]), np.eye(3))
        data, poses = model.createData(), self.sample_positions(12)[:, np.argsort(self.order)]
        weight = np.array([pin.computeGeneralizedGravity(model, data, q).copy() for q in poses])
        return bool((np.abs(weight[:, self.order[self.actuated]]) >= 1e-3).any())

    def supports_itself(self, gravity_compensated: bool) -> bool:
        """Whether zero effort leaves the actuated joints where they are."""
        return gravity_compensated or not self.bears_weight

    def difference(self, q: Array, origin: Array) -> Array:
        """q - origin, the short way round on joints that wrap."""
        plain = q - origin
        return plain - self.wraps * math.tau * np.round(plain / math.tau)

    def sample_positions(self, count: int) -> Array:
        """(count, n) poses spread over the range; always the same ones."""
        low = np.where(self.wraps, -math.pi, self.min_position)
        high = np.where(self.wraps, math.pi, self.max_position)
        return np.random.default_rng(0).uniform(low, high, (count, len(self.joints)))


def load_robot(settings: Settings) -> Robot:
    urdf = read_urdf(settings.urdf, settings.robot_description)
    joints = settings.joints, settings.actuated_joints
    return build_robot(urdf, *joints, settings.joint, needs_inertia=settings.prior != "none")


def build_robot(
    urdf: ET.Element,
    joints: Sequence[str],
    actuated_joints: Sequence[str] = (),
    overrides: Overrides | None = None,
    needs_inertia: bool = True,
) -> Robot:
    """Check `joints` of a URDF and lock all its others. `overrides` is by joint, then by key."""
    described = moving_joints(urdf)
    overrides = overrides or {}
    actuated_joints = actuated_joints or joints
    problems = _naming_problems(described, joints, actuated_joints, overrides)
    usable = [j for j in dict.fromkeys(joints) if j in described]
    usable = [j for j in usable if described[j].kind in MOVING_TYPES]
    limits = {j: _limits(described[j], overrides.get(j, {})) for j in usable}
    for name in usable:
        problems += _limit_problems(name, described[name], limits[name], name in actuated_joints)
    model = _reduced_model(urdf, described, usable, overrides)
    problems += _inertia_problems(model) if needs_inertia else []
    raise_problems(f"Robot '{urdf.get('name', '')}'", problems)

    def column(key: str, names: Sequence[str]) -> Array:
        return np.array([limits[name][key] for name in names], dtype=float)

    return Robot(
        joints=tuple(joints),
        actuated=np.array([joints.index(name) for name in actuated_joints]),
        revolute=np.array([described[name].kind != "prismatic" for name in joints]),
        wraps=np.isinf(column("max_position", joints)),
        min_position=column("min_position", joints),
        max_position=column("max_position", joints),
        max_velocity=column("max_velocity", joints),
        max_effort=column("max_effort", actuated_joints),
        max_effort_rate=column("max_effort_rate", actuated_joints),
        damping=np.array([max(described[name].damping, 0.0) for name in joints]),
        friction=np.array([max(described[name].friction, 0.0) for name in joints]),
        model=model,
        order=np.array([model.getJointId(name) - 1 for name in joints]),
    )


def _naming_problems(
    described: Mapping[str, UrdfJoint],
    joints: Sequence[str],
    actuated_joints: Sequence[str],
    overrides: Overrides,
) -> list[str]:
    problems = []
    for name in dict.fromkeys([*joints, *overrides]):
        if name not in described:
            problems.append(f"'{name}' is no moving joint of the URDF. {suggest(name, described)}")
        elif name in joints and described[name].kind not in MOVING_TYPES:
            problems.append(
                f"joint '{name}' is of type '{described[name].kind}'. "
                f"`joints` takes only these: {', '.join(MOVING_TYPES)}."
            )
        elif name in joints and described[name].mimics:
            problems.append(
                f"joint '{name}' mimics '{described[name].mimics}'. "
                "Take it out of `joints`: it is then locked and its mass is kept."
            )
    for parameter, names in (("joints", joints), ("actuated_joints", actuated_joints)):
        if len(set(names)) < len(names):
            problems.append(f"`{parameter}` names a joint twice. Name each once.")
    for name in set(actuated_joints) - set(joints):
        problems.append(f"'{name}' is in `actuated_joints` but not in `joints`. Add it there.")
    return problems


def _limits(joint: UrdfJoint, overrides: Mapping[str, float]) -> dict[str, float]:
    wraps = joint.kind == "continuous"
    return {
        "min_position": -math.inf if wraps else joint.lower or 0.0,
        "max_position": math.inf if wraps else joint.upper or 0.0,
        "max_velocity": math.inf if joint.velocity is None else joint.velocity,
        "max_effort": joint.effort or 0.0,
        "max_effort_rate": math.inf,
        **overrides,
    }


def _limit_problems(
    name: str, joint: UrdfJoint, limits: dict[str, float], actuated: bool
) -> list[str]:
    problems = []
    low, high = limits["min_position"], limits["max_position"]
    wraps = joint.kind == "continuous" and math.isinf(low) and math.isinf(high)
    if not wraps and not -math.inf < low < high < math.inf:
        problems.append(
            f"joint '{name}' has the range {low} to {high}. Set <limit lower upper> in the URDF, "
            f"or the parameters joint.{name}.min_position and joint.{name}.max_position."
        )
    if actuated and not 0 < limits["max_effort"] < math.inf:
        problems.append(
            f"joint '{name}' has the effort limit {limits['max_effort']}, which is never taken as "
            f"unlimited. Set <limit effort> in the URDF or the parameter joint.{name}.max_effort; "
            "or, if it has no motor, leave it out of `actuated_joints`."
        )
    if limits["max_velocity"] <= 0 and not actuated:
        limits["max_velocity"] = math.inf  # what CAD exporters write for a passive joint
    if limits["max_velocity"] <= 0:
        problems.append(
            f"joint '{name}' has the speed limit {limits['max_velocity']}. "
            f"Set <limit velocity> in the URDF or the parameter joint.{name}.max_velocity."
        )
    return problems


def _reduced_model(
    urdf: ET.Element,
    described: Mapping[str, UrdfJoint],
    joints: Sequence[str],
    overrides: Overrides,
) -> Any:
    try:
        model = pin.buildModelFromXML(rigid_body_xml(urdf))
    except ValueError as error:
        raise InputError("The URDF is malformed; its parser printed why. Fix it there.") from error
    locked, pose = [], np.zeros(model.nq)
    for index, name in enumerate(list(model.names)[1:]):
        if name not in joints:
            limits = _limits(described[name], overrides.get(name, {}))
            nearest_zero = min(max(0.0, limits["min_position"]), limits["max_position"])
            pose[index] = limits.get("locked_position", nearest_zero)
            locked.append(index + 1)
    model = pin.buildReducedModel(model, locked, pose)
    names = list(model.names)[1:]
    model.armature = np.array([overrides.get(j, {}).get("rotor_inertia", 0.0) for j in names])
    return model


def _inertia_problems(model: Any) -> list[str]:
    if model.nv == 0:
        return []
    mass = pin.crba(model, model.createData(), np.linspace(0.3, 1.1, model.nq))
    mass = np.triu(mass) + np.triu(mass, 1).T
    problems = [
        f"joint '{name}' moves no mass, or a negative inertia. Give its child link a valid "
        f"<inertial>, or set the parameter joint.{name}.rotor_inertia."
        for name, inertia in zip(list(model.names)[1:], np.diag(mass), strict=True)
        if inertia <= 1e-12
    ]
    if not problems and np.linalg.eigvalsh(mass)[0] <= 1e-12:
        problems.append(
            "the mass matrix is not positive definite. Give every moving link a valid <inertial>, "
            "or set the parameters joint.NAME.rotor_inertia."
        )
    return problems
