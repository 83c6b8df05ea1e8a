"""What users call beside the loop: settings, goals, costs, diagnostics and the model."""

import math
import pkgutil
from collections import Counter
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pi_control.control.goals import JointGoal, TrajectoryGoal, joint_goal, pose_goal
from pi_control.control.loop import ControlLoop
from pi_control.costs.residual import Residual, StateFunction
from pi_control.dynamics.model import Prediction
from pi_control.errors import FaultError, InputError
from pi_control.learning.saved_model import SavedModel, identity_of, read_model, write_model
from pi_control.numerics.arguments import as_numbers, as_rows, as_seconds
from pi_control.numerics.compiled import Array
from pi_control.resources import resolve
from pi_control.robot.kinematics import Frame
from pi_control.safety.probe.probe import SPEED_SHARE
from pi_control.settings.controller import Settings
from pi_control.settings.files import read_config
from pi_control.settings.node import NodeSettings
from pi_control.settings.parsing import parse_settings, tuned
from pi_control.settings.schema import flatten
from pi_control.solvers.plan import Plan
from pi_control.solvers.sampling.system import System

_TRIAL_STATES = 37  # on which a new cost is tried; no joint count is mistaken for it


class Status(NamedTuple):
    delay_s: float  # of a command
    delay_spread_s: float
    noise_std: Array  # (2n,) of the sensors' q, then v
    prediction_error: Array  # (n,) recent RMS, in the model's torque
    unused: Counter[str]  # samples that taught nothing, by reason


class Controller(ControlLoop):
    """Arrays have one number for each of `joints`; efforts, for each of `actuated_joints`."""

    def __init__(self, settings: Settings, refit_executor: Executor | None = None) -> None:
        """With a `refit_executor` refits run there; without, inside `step`, repeatably."""
        super().__init__(settings, refit_executor)
        self.end_effector = Frame(self.robot, settings.end_effector)
        self._identity = identity_of(self.robot, settings)
        self._costs: dict[str, Residual] = {}
        self.checkpoint()
        for name in settings.costs:
            self.add_cost(name, _import_cost(name))
        if settings.goal:
            self.set_goal(settings.goal)

    @classmethod
    def from_config(cls, config: str | Path | None = None, **parameters: Any) -> "Controller":
        """From a shipped rig's name or a config's path, with keywords overriding parameters."""
        from_file = {} if config is None else read_config(config)
        if "robot_description" in parameters:
            from_file.pop("urdf", None)
        return cls(parse_settings({**from_file, **flatten(parameters)}))

    def tune(self, **parameters: Any) -> None:
        """Change live parameters from the next step on. The plan stays as the warm start."""
        self.settings = tuned(self.settings, parameters)
        self._supervisor.settings = self.settings
        self._mpc.tune(self.settings, self._costs.values())
        self._learner.enabled = self.settings.learning and not self._supervisor.stopping

    def add_cost(
        self, name: str, residual: StateFunction, jacobian: StateFunction | None = None
    ) -> None:
        """Add the squared norm of `residual(q, v, u)` a second, in place of any term of that name.

        It gets rows of states and returns (rows, k). `jacobian` returns (rows, k, 2n + m).
        """
        if not (isinstance(name, str) and name.strip()):
            raise InputError(f"A cost needs a name, by which to remove it, but got {name!r}.")
        jacobian = jacobian or getattr(residual, "jacobian", None)
        term, layout = Residual(name, self.robot.layout, residual, jacobian), self.robot.layout
        points = np.zeros((_TRIAL_STATES, layout.size))
        points[:, layout.q] = [self._pose(), *self.robot.sample_positions(_TRIAL_STATES - 1)]
        try:
            term.try_out(points)
        except FaultError as error:
            raise InputError(str(error)) from error
        self._costs[name] = term
        self.tune()

    def remove_cost(self, name: str) -> None:
        if self._costs.pop(name, None) is None:
            raise InputError(f"There is no cost '{name}'. The added ones are {list(self._costs)}.")
        self.tune()

    # Goals. One that is refused raises InputError, and leaves the old one in place.

    def set_goal(self, q: ArrayLike) -> None:
        """Come to rest at q."""
        self._mpc.set_goal(joint_goal(self._model, q))

    def set_pose_goal(
        self,
        position: ArrayLike,
        orientation: ArrayLike | None = None,
        *,
        frame: str = "",
        near: ArrayLike | None = None,
    ) -> None:
        """Put the end effector at (x, y, z), turned by the quaternion (x, y, z, w) if given.

        `frame` is a link that does not move; by default the root. Of the joint positions that do
        it, one close to `near` is taken; by default, close to the last sample.
        """
        q = as_numbers("near", self._pose() if near is None else near, self.joints)
        pose = position, orientation, frame
        self._mpc.set_goal(pose_goal(self._model, self.end_effector, *pose, q))

    def set_trajectory(
        self,
        times: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike | None = None,
        start_time: float | None = None,
    ) -> None:
        """Pass `positions` at `times`, in seconds from `start_time` or from the next step."""
        q = None if math.isnan(self._pipeline.time) else self._pose()
        self._mpc.set_goal(TrajectoryGoal(self.robot, times, positions, velocities, q, start_time))

    def compose(self, q: ArrayLike) -> None:
        """Head for q by the composite of the stored controllers alone, with no planning."""
        self._mpc.set_goal(joint_goal(self._model, q), composite_alone=True)

    @property
    def goal(self) -> Array | None:
        """The joint positions at which to rest; None for a trajectory, or if none were given."""
        return self._mpc.goal.position.copy() if isinstance(self._mpc.goal, JointGoal) else None

    @property
    def plan(self) -> Plan | None:
        """The latest. It is valid until the next step."""
        return self._mpc.plan

    @property
    def reference(self) -> Array | None:
        """(horizon + 1, 3n): the q, v and a at which the latest plan aims."""
        return self._mpc.reference

    @property
    def max_contact_force(self) -> float:
        """N: the parameter, or its default for this robot."""
        return self._supervisor.max_contact_force

    @property
    def status(self) -> Status:
        pipeline, error = self._pipeline, self._learner.prediction_error
        delay, noise_std = pipeline.delay, pipeline.filter.noise.std
        unused = pipeline.unused + self._supervisor.checks.unused
        return Status(delay.delay_s, delay.spread_s, noise_std, error, unused)

    def diagnostics(self) -> dict[str, float]:
        """The values that docs/node.md lists, but for those of the node's clock and messages."""
        learner, pipeline = self._learner, self._pipeline
        probing, monitors = self._supervisor.probing, self._supervisor.monitors
        shares = learner.prediction_error / self._model.prior.torque_scale
        return {
            **self._mpc.diagnostics(),
            "prediction_error": float(np.sqrt(np.mean(shares**2))),
            "surprise": learner.innovation,
            "points": int(self._model.posterior.held[0]),
            "learning": learner.enabled,
            "refits_installed": learner.refits_installed,
            "refits_rejected": learner.refits_rejected,
            "changes_detected": learner.changes,
            "command_delay_ms": 1e3 * pipeline.delay.delay_s,
            "verified": learner.verification.verified is not None,
            "probing": probing,
            "speed_share": SPEED_SHARE if probing else monitors.contact.speed_share,
            "gain_share": 1.0 / float(monitors.softening.max()),
            "stored_controllers": len(self._mpc.library.controllers),
            **{f"unused: {reason}": count for reason, count in self.status.unused.items()},
        }

    def sampling_problem(self) -> System:
        """The model as it learns, with the present goal, cost and limits, for Sampler or pice."""
        return self._mpc.sampling_problem()

    # The model.

    def observe(self, t: float, q: ArrayLike, v: ArrayLike | None, tau: ArrayLike) -> None:
        """Learn from someone else's effort `tau`, applied from t on."""
        self._observe(as_seconds(t), self._sample(q, v), self._effort(tau))

    def observe_many(
        self, times: ArrayLike, q: ArrayLike, v: ArrayLike | None, tau: ArrayLike
    ) -> None:
        """`observe` each row in turn, faster. If any is refused, none is learned."""
        times = as_rows("The times", times, ("seconds",))[:, 0].tolist()
        q = as_rows("The positions", q, self.joints)
        efforts = as_rows("The efforts", tau, self.actuated_joints)
        v = as_rows("The velocities", np.nan * q if v is None else v, self.joints, allow_nan=True)
        if not len(times) == len(q) == len(v) == len(efforts):
            raise InputError("The times, positions, velocities and efforts need one row a sample.")
        for t, sample, effort in zip(times, np.hstack([q, v]), efforts, strict=True):
            self._observe(t, sample, effort)

    def _observe(self, t: float, sample: Array, effort: Array) -> None:
        checks = self._supervisor.checks
        if checks.take(t, sample):
            self._estimate(None)
        elif checks.fault:  # the rig is not ours to stop, so go on from the new readings
            checks.reset()
        self._pipeline.efforts.record(t, effort)
        self._feed.learn()
        self._effort_known = True

    def refit(self) -> None:
        """Refit the hyper-parameters now. The result is kept if it predicts fresh data no worse."""
        self._learner.refit()

    def predict(
        self, q: ArrayLike, v: ArrayLike, torques: ArrayLike, start_std: ArrayLike | None = None
    ) -> Prediction:
        """The motion from (q, v), open loop, under one row of `torques` a control period.

        `start_std` is the standard deviation of each q, then of each v; by default they are exact.
        """
        state = np.append(as_numbers("q", q, self.joints), as_numbers("v", v, self.joints))
        efforts = as_rows("The torques", torques, self.actuated_joints)
        given = 0.0 * state if start_std is None else start_std
        std = as_numbers("start_std", given, 2 * self.joints)
        return self._model.predict(state, efforts, self._dt, std)

    def checkpoint(self) -> None:
        """Mark the model as it is now for `rollback`. So does `load`."""
        self._checkpoint = self._learner.proven()

    def rollback(self) -> None:
        self._learner.replace(self._checkpoint.copy())
        self._doubt_unless_verified()

    def forget(self) -> None:
        """Go back to the prior. `rollback` undoes it."""
        self.checkpoint()
        self._learner.forget(self._model.first_prior)
        self._doubt_unless_verified()

    def _doubt_unless_verified(self) -> None:
        if self._learner.verification.verified is None:
            self._supervisor.distrust()

    def snapshot(self) -> SavedModel:
        """A copy that another thread may write."""
        controllers = [stored._asdict() for stored in self._mpc.library.controllers]
        return SavedModel(self._identity, self._learner.proven(), controllers)

    def save(self, path: str | Path) -> None:
        """Write what has been learned: after a fault, the verified model. A file at `path` is kept
        as `path.previous`.
        """
        write_model(resolve(path), self.snapshot())

    def load(self, path: str | Path) -> None:
        """Replace the model and the stored controllers, and begin a new trial. The goal stays."""
        saved = read_model(resolve(path), self._identity)
        self._mpc.reset()  # which drops a trajectory that has begun
        goal = self._mpc.goal
        self._assemble(saved)
        self._mpc.set_goal(goal)
        self.tune()
        self.checkpoint()


def resumed_controller(
    settings: NodeSettings, refit_executor: Executor | None = None
) -> Controller:
    """With the model at `model_path`, if that file exists."""
    controller = Controller(settings, refit_executor)
    if settings.model_path and resolve(settings.model_path).exists():
        controller.load(settings.model_path)
    return controller


def _import_cost(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise InputError(
            f"`costs` names '{name}', which cannot be imported: {error!r}. Write it as "
            "module:function, on PYTHONPATH. If it builds a Controller, give that `costs=[]`."
        ) from error
