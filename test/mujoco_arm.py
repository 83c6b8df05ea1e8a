"""An arm in MuJoCo, with sticking friction, rotors, hard stops, and things that can go wrong."""

import dataclasses
import xml.etree.ElementTree as ET
from collections import deque

import mujoco
import numpy as np
from rigs import joint, link, urdf

from pi_control import Controller
from pi_control.resources import resolve

STEP_S, WALL_N_PER_M = 0.001, 50e3


@dataclasses.dataclass(frozen=True)
class Arm:
    """The controller is told only the first four."""

    urdf: str
    joints: tuple
    tool: str
    parameters: dict
    home: tuple
    rotor: tuple
    coulomb: tuple
    viscous: tuple
    payload_kg: float  # its rating

    def controller(self, **parameters):
        rig = {"joints": self.joints, "end_effector": self.tool, "gravity_compensated": False}
        return Controller.from_config(
            robot_description=self.urdf, **{**rig, **self.parameters, **parameters}
        )


PUMA = Arm(
    resolve("package://pi_control/urdf/puma560.urdf").read_text(),
    tuple(f"joint{j}" for j in range(1, 7)),
    "",
    {},
    home=(0.0, 0.8, -2.6, 0.2, 0.7, 0.0),
    rotor=(0.784, 2.3248, 0.5769, 0.1908, 0.1707, 0.1941),
    coulomb=(26.0, 10.6, 6.4, 1.07, 0.85, 0.55),
    viscous=(5.8, 9.5, 3.98, 0.41, 0.43, 0.22),
    payload_kg=2.5,
)

# Direct drives, and a wrist that full effort would give 13,000 rad/s².
LIGHT = Arm(
    urdf(
        *(
            link(name, mass, length)
            for name, mass, length in [
                ("turret", 1, 0.1),
                ("upper", 1.5, 0.3),
                ("lower", 0.8, 0.3),
                ("hand", 0.3, 0.15),
            ]
        ),
        '<link name="tool"/>',
        joint("yaw", "base", "turret", axis="0 0 1", x=0),
        joint("shoulder", "turret", "upper", x=0.1),
        joint("elbow", "upper", "lower"),
        joint("wrist", "lower", "hand"),
        joint("mount", "hand", "tool", "fixed", x=0.15),
    ),
    ("yaw", "shoulder", "elbow", "wrist"),
    "tool",
    {},
    home=(0.0, -0.6, 1.3, 0.4),
    rotor=(0.005, 0.005, 0.003, 0.001),
    coulomb=(0.4, 0.4, 0.3, 0.15),
    viscous=(0.1, 0.1, 0.1, 0.05),
    payload_kg=0.5,
)


def _spec(arm):
    """MuJoCo's own reading of the URDF, without meshes, and with the other joints locked."""
    root = ET.fromstring(arm.urdf)
    for element in [e for e in root if e.tag not in ("link", "joint")]:
        root.remove(element)
    for element in root:
        for part in [e for e in element if e.tag in ("visual", "collision", "mimic", "dynamics")]:
            element.remove(part)
        if element.tag == "joint" and element.get("name") not in arm.joints:
            element.set("type", "fixed")
    options = {"fusestatic": "false", "balanceinertia": "true", "boundmass": "1e-6"}
    ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", boundinertia="1e-9", **options)
    return mujoco.MjSpec.from_string(ET.tostring(root, encoding="unicode"))


class Rig:
    """A controller on a plant. Samples come at `rate`; steps at the controller's own.

    Faults are set through the attributes `sensor`, `motors`, `delay`, `paused`, `braked`, `wall`
    and `push`. Brakes hold the plant until the first command acts.
    """

    def __init__(self, arm, controller, seed, rate=250, mass_scale=1.0, gravity=None, belt=None):
        """`belt` is the joint that has an elastic drive: 8 Hz, and ten times the rotor's load."""
        self.arm, self.controller, self.robot = arm, controller, controller.robot
        self.rng, self.rate = np.random.default_rng([seed, 7]), rate
        self._build(np.random.default_rng([seed, 8]), mass_scale, gravity, belt)
        self.sensor = lambda q, v: (q, v)  # None: no sample
        self.motors = lambda effort: effort
        self.delay = lambda: 0.002
        self.paused = self.braked = False
        self.wall = None  # a point on it, and its normal toward the free side
        self.push = np.zeros(3)  # N, at the tool
        self.samples, self.t, self.fault_time = 0, 0.0, np.inf
        self.effort, self._acting, self._in_transit = np.zeros(len(arm.joints)), None, deque()
        self._rows = []
        self.place(arm.home)

    def _build(self, rng, mass_scale, gravity, belt):
        arm, spec = self.arm, _spec(self.arm)
        spec.option.timestep, spec.option.noslip_iterations = STEP_S, 3
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.option.gravity = (0.0, 0.0, -9.81) if gravity is None else gravity
        tool = spec.body(self.controller.end_effector.link)
        tool.add_body(name="payload", pos=[0, 0, 0.05], mass=1e-9, inertia=[1e-12] * 3)
        if belt is not None:
            driven = spec.joint(arm.joints[belt])
            driven.parent.add_joint(name="belt", axis=driven.axis)
            driven.armature = 1.0  # until it is set below
        self.model = model = spec.compile()
        self.data, self._tool = mujoco.MjData(model), model.body(tool.name).id
        self._dofs = dofs = np.array([model.joint(name).dofadr[0] for name in arm.joints])
        scales = mass_scale * rng.uniform(0.85, 1.15, model.nbody)
        model.body_mass[:] *= scales
        model.body_inertia[:] *= scales[:, None]
        model.dof_armature[dofs], model.dof_frictionloss[dofs] = arm.rotor, arm.coulomb
        model.dof_damping[dofs], model.jnt_actfrclimited[:] = arm.viscous, 0
        model.dof_solref[:], model.jnt_solref[:] = (2 * STEP_S, 1.0), (4 * STEP_S, 1.0)
        if belt is not None:
            self.data.qpos[dofs], spring = arm.home, model.joint("belt")
            mujoco.mj_forward(model, self.data)
            unit, load, speed = (
                np.eye(model.nv)[spring.dofadr[0]],
                np.zeros(model.nv),
                2 * np.pi * 8,
            )
            mujoco.mj_mulM(model, self.data, load, unit)
            inertia = load @ unit
            spring.stiffness[:], spring.damping[:] = inertia * speed**2, 0.04 * inertia * speed
            model.dof_armature[dofs[belt]] = 0.1 * inertia
        mujoco.mj_setConst(model, self.data)

    def place(self, q):
        self.data.qpos[self._dofs], self.data.qvel[:] = q, 0.0
        mujoco.mj_forward(self.model, self.data)
        for j in np.flatnonzero(self.model.jnt_stiffness):
            self.data.qpos[j] = -self.data.qfrc_bias[j] / self.model.jnt_stiffness[j]
        mujoco.mj_forward(self.model, self.data)

    def set_payload(self, mass_kg):
        body = self.model.body("payload")
        body.mass[:], body.inertia[:] = mass_kg + 1e-9, 1e-3 * mass_kg * self.reach_m**2 + 1e-12

    @property
    def reach_m(self):
        return np.linalg.norm(self.tool - self.data.xanchor[self._dofs[0]])

    @property
    def q(self):
        return self.data.qpos[self._dofs]

    @property
    def v(self):
        return self.data.qvel[self._dofs]

    @property
    def tool(self):
        return self.data.xpos[self._tool].copy()

    @property
    def holding_effort(self):
        return self.data.qfrc_bias[self._dofs]

    def read(self):
        noise = self.rng.normal(size=(2, len(self._dofs)))
        return self.q + 1e-4 * noise[0], self.v + 0.003 * noise[1]

    def measure(self):
        return self.sensor(*self.read())

    def run(self, seconds, goal=None, until=lambda: False):
        controller = self.controller
        if goal is not None:
            controller.set_goal(goal)
        for _ in range(round(seconds * self.rate)):
            if until():
                break
            sample, effort = None if self.paused else self.measure(), None
            if self.samples % round(self.rate / controller.settings.rate) == 0 and not self.paused:
                effort = controller.step(self.t, *(sample or (None, None)))
            elif sample and controller.sense(self.t, *sample):
                effort = controller.feedback(self.t)
            if controller.fault:
                self.fault_time = min(self.fault_time, self.t)
            if effort is not None:
                self.effort = effort
                self._in_transit.append((self.t + self.delay(), effort))
            self._advance()
        return self

    def _advance(self):
        data, force = self.data, 0.0
        for k in range(round(1.0 / self.rate / STEP_S)):
            while self._in_transit and self._in_transit[0][0] < self.t + (k + 0.5) * STEP_S:
                self._acting = self.motors(self._in_transit.popleft()[1].copy())
            if self._acting is None or self.braked:
                continue
            data.qfrc_applied[self._dofs] = self._acting
            if self.wall or self.push.any():
                force = max(force, self._touch())
            mujoco.mj_step(self.model, data)
        self.samples += 1
        self.t = self.samples / self.rate
        self._rows.append((self.t, self.q, self.v, self.effort, self.tool, force))

    def _touch(self):
        """The wall acts through a spring, at the tool's origin. Returns its force."""
        size, normal = 0.0, np.zeros(3)
        mujoco.mj_kinematics(self.model, self.data)  # or the spring would act a step late
        mujoco.mj_comPos(self.model, self.data)
        if self.wall:
            point, normal = self.wall
            size = WALL_N_PER_M * max((point - self.tool) @ normal, 0.0)
        applied, force = np.zeros(self.model.nv), size * normal + self.push
        mujoco.mj_applyFT(self.model, self.data, force, 0 * force, self.tool, self._tool, applied)
        self.data.qfrc_applied[self._dofs] += applied[self._dofs]
        return size

    def history(self, since=0.0, until=np.inf):
        """Times, and the true q and v, the effort sent, the tool's place and the wall's force."""
        rows = [row for row in self._rows if since <= row[0] <= until]
        return History(*map(np.array, zip(*rows, strict=True)))


@dataclasses.dataclass
class History:
    t: np.ndarray
    q: np.ndarray
    v: np.ndarray
    effort: np.ndarray
    tool: np.ndarray
    force: np.ndarray
