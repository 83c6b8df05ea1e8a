"""The saved model: a zip of plain arrays and a JSON header. docs/models.md has the format."""

import dataclasses
import io
import json
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pi_control.dynamics.basis import FACTORS, Basis
from pi_control.dynamics.priors import Prior
from pi_control.errors import InputError
from pi_control.gp.memory import Memory
from pi_control.gp.posterior import Hyperparameters, Observation, prior_posterior
from pi_control.learning.files import write_file
from pi_control.learning.state import LearnerState
from pi_control.learning.windows import WINDOWS_PER_S
from pi_control.numerics.compiled import Array
from pi_control.robot.rigid_body import RigidBody
from pi_control.robot.robot import Robot
from pi_control.settings.controller import Settings

FORMAT, VERSION = "pi_control model", 2
MAX_BYTES = 2_000_000_000

# Each array's shape. A letter has one size throughout a file; `docs/models.md` names them.
_HYPERPARAMETERS = {
    "length_scales": "D",
    "signal_std": "n",
    "noise_std": "n",
    "weight_mean": "P",
    "weight_root": "PP",
}
_SHAPES = {
    "basis": {
        "variables": "A",
        "inputs": "D",
        "rigid_columns": "R",
        "monomials": "Ff",
        "monomial_joints": "F",
    },
    "prior": {
        "relevance": "P",
        "torque_scale": "n",
        "acceleration_scale": "n",
        "parameters": "I",
        "gravity": "3",
        "elasticity": "n",
        "lift": "IR",
        "mass_matrices": "Qnn",
        "mass_slopes": "QnnR",
        "change_root": "CE",
    },
    "first_guess": _HYPERPARAMETERS,
    "guess": _HYPERPARAMETERS,
    "posterior": {
        "held": "1",
        "length_scales": "D",
        "signal_variance": "n",
        "noise_variance": "n",
        "points": "DN",
        "gram_inverse": "NN",
        "alpha": "nN",
        "coupling": "nNP",
        "shrink": "nNN",
        "weights": "P",
        "weight_root": "PP",
    },
    "valid": {"weights": "P"},
    "memory": {"inputs": "MD", "features": "MnP", "targets": "Mn", "noise_variance": "Mn"},
    "order": {"spacing": "M"},
}
_CONTROLLER = {
    "goal": "n",
    "period": "1",
    "states": "Kx",
    "efforts": "Km",
    "gains": "Kmx",
    "values": "K",
    "gradients": "Kx",
    "hessians": "Kxx",
}


@dataclasses.dataclass(frozen=True)
class SavedModel:
    identity: dict[str, Any]
    state: LearnerState
    controllers: list[dict[str, Array]]  # the stored controllers' arrays, by name


def identity_of(robot: Robot, settings: Settings) -> dict[str, Any]:
    """What a model depends on. Limits and weights may change under it."""
    probes = np.sin(1.7 * np.arange(9 * len(robot.joints))).reshape(3, 3, -1)
    body = RigidBody(robot)
    return {
        "joints": list(robot.joints),
        "actuated_joints": list(robot.actuated_joints),
        "gravity_compensated": settings.gravity_compensated,
        "prior": settings.prior,
        "continuous": robot.wraps.tolist(),
        "torques": [body.torque(*probe).tolist() for probe in probes],
    }


def write_model(path: Path, model: SavedModel) -> Path | None:
    """Atomically. Returns where the file that was at `path` is kept, if there was one.

    That file must be a whole model of the same robot, and no better proven than this one.
    """
    replaces = path.exists() and path.stat().st_size > 0
    try:
        if replaces and read_model(path, model.identity).state.verified > model.state.verified:
            raise InputError(f"{path} holds a verified model, and ours has not yet proved itself.")
    except InputError as error:
        raise InputError(f"{error} It was left as it is: save under another name.") from error
    prior, state = model.state.prior, model.state
    header = {
        "format": FORMAT,
        "version": VERSION,
        "identity": model.identity,
        "changeable": [prior.changeable.start, prior.changeable.stop],
        "memory_rows": state.memory.count,
        "windows_seen": state.windows_seen,
        "verified": state.verified,
        "controllers": len(model.controllers),
    }
    owners = {
        "basis": prior.basis,
        "prior": prior,
        "first_guess": prior.guess,
        "guess": state.guess,
        "posterior": state.posterior,
        "valid": state,
        "memory": state.memory.rows,
        "order": state.memory,
    }
    arrays: dict[str, Any] = {"header": np.array(json.dumps(header))}
    for group, owner in owners.items():
        arrays.update({f"{group}.{key}": getattr(owner, key) for key in _SHAPES[group]})
    for k, controller in enumerate(model.controllers):
        arrays.update({f"controller{k}.{key}": controller[key] for key in _CONTROLLER})
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    target = path.resolve()
    previous = target.with_name(f"{target.name}.previous") if replaces else None
    if previous:
        write_file(previous, target.read_bytes())
    write_file(target, content.getvalue())
    return previous


def read_model(path: Path, identity: Mapping[str, Any]) -> SavedModel:
    """The model at `path`, if it is whole and belongs to the robot of `identity`."""
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over the limit of {MAX_BYTES:,} bytes.")
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(str(arrays["header"]))
            _check_header(path, header, identity)
            return _unpack(*_migrated(header, arrays))
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is truncated, damaged or no pi_control model ({error}). Use an intact copy."
        ) from error


def _check_header(path: Path, header: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    if header["format"] != FORMAT:
        raise ValueError("its header names another format")
    if header["version"] > VERSION:
        raise InputError(f"{path} has format version {header['version']}. Upgrade pi_control.")
    saved = header["identity"]
    for key in ("joints", "actuated_joints", "gravity_compensated", "prior"):
        if saved[key] != identity[key]:
            raise InputError(
                f"{path} is for another robot or set-up: its `{key}` is {saved[key]}, "
                f"and ours is {identity[key]}. Match that, or use another file."
            )
    same_body = np.allclose(saved["torques"], identity["torques"], rtol=1e-6, atol=1e-9)
    if not same_body or saved["continuous"] != identity["continuous"]:
        raise InputError(
            f"{path} is for another robot: its URDF or rotor inertias differ from ours. "
            "Use those that it was learned with, or another file."
        )


def _migrated(
    header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> tuple[Mapping[str, Any], Callable[[str], Array]]:
    """Format 1 had gravity along -z and stiff joints, and is verified by a second of motion."""
    if header["version"] > 1:
        return header, arrays.__getitem__
    identity, rows = header["identity"], arrays["memory.features"][: header["memory_rows"]]
    n, rigid = len(identity["joints"]), len(arrays["basis.rigid_columns"])
    weightless = identity["gravity_compensated"] and len(identity["actuated_joints"]) == n
    has_gravity = identity["prior"] == "urdf" and not weightless
    added = {
        "prior.gravity": np.array([0.0, 0.0, -9.81 * has_gravity]),
        "prior.elasticity": np.ones(n),
    }
    moving = np.count_nonzero(np.abs(rows[:, :, rigid : rigid + n]).max(axis=(1, 2)) > 0.99)
    return {**header, "verified": moving >= WINDOWS_PER_S}, ChainMap(
        added, dict(arrays)
    ).__getitem__


def _unpack(header: Mapping[str, Any], read: Callable[[str], Array]) -> SavedModel:
    """Kernels check no index, so every shape and index is checked here."""
    identity = header["identity"]
    n, m = len(identity["joints"]), len(identity["actuated_joints"])
    functions = 1 + 4 * n + m
    sizes = {"1": 1, "3": 3, "n": n, "m": m, "x": 2 * n, "A": functions, "f": FACTORS, "I": 11 * n}

    def group(name: str, shapes: Mapping[str, str]) -> dict[str, Any]:
        arrays = {key: read(f"{name}.{key}") for key in shapes}
        for key, array in arrays.items():
            shape = zip(shapes[key], array.shape, strict=True)
            fits = all(sizes.setdefault(letter, size) == size for letter, size in shape)
            kind = np.int64 if name == "basis" or key == "held" else np.float64
            if not fits or array.dtype != kind or np.isnan(array).any():
                raise ValueError(f"{name}.{key} is malformed")
        return {key: np.ascontiguousarray(array) for key, array in arrays.items()}

    groups = {name: group(name, shapes) for name, shapes in _SHAPES.items()}
    ends = {"variables": 2 * n + m, "rigid_columns": 11 * n, "monomial_joints": n}
    indexed = all(
        ((a >= 0) & (a < ends.get(k, functions))).all() for k, a in groups["basis"].items()
    )
    counted = 0 <= groups["posterior"]["held"][0] < sizes["N"]
    counted = counted and 0 <= header["memory_rows"] <= sizes["M"]
    if not (indexed and counted and sizes["P"] == sizes["R"] + n + sizes["F"]):
        raise ValueError("its arrays do not fit together")

    basis = Basis(
        **groups["basis"],
        actuated=np.array([identity["joints"].index(j) for j in identity["actuated_joints"]]),
        knows_inertia=identity["prior"] != "none",
        knows_drift=identity["prior"] == "urdf",
    )
    first_guess = Hyperparameters(**groups["first_guess"])
    changeable = slice(*header["changeable"])
    prior = Prior(basis=basis, guess=first_guess, changeable=changeable, **groups["prior"])
    memory = Memory(sizes["M"], first_guess.length_scales, n, sizes["P"])
    memory.rows, memory.spacing = Observation(**groups["memory"]), groups["order"]["spacing"]
    memory.count = int(header["memory_rows"])
    posterior = dataclasses.replace(
        prior_posterior(first_guess, sizes["N"] - 1), **groups["posterior"]
    )
    guess, weights = Hyperparameters(**groups["guess"]), groups["valid"]["weights"]
    progress = int(header["windows_seen"]), bool(header["verified"])
    state = LearnerState(prior, posterior, weights, guess, memory, *progress)
    controllers = []
    for k in range(header["controllers"]):
        sizes.pop("K", None)
        controllers.append(group(f"controller{k}", _CONTROLLER))
    return SavedModel(dict(identity), state, controllers)
