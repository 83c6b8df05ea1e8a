import json
import os
from pathlib import Path

import numpy as np
import pytest
from rigs import ARM, Loop, arm, simulated

from pi_control import Controller, InputError

DATA = Path(__file__).parent / "data"
PROBE = [0.2, 1.0], [0.5, -2.0], np.full((10, 1), 3.0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "cartpole.pimodel"
    Loop(*simulated("cartpole")).run(4.0).controller.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("prior", ["urdf", "inertia", "none"])
def test_predictions_after_loading_are_identical_and_learning_goes_on(tmp_path, prior):
    loop = Loop(*simulated("cartpole", prior=prior)).run(4.0)
    loop.controller.save(tmp_path / "model")
    loaded = Controller.from_config("cartpole", prior=prior, max_points=20)
    loaded.load(tmp_path / "model")
    for key in ("mean", "cov"):
        np.testing.assert_array_equal(
            *(getattr(c.predict(*PROBE), key) for c in (loaded, loop.controller))
        )
    np.testing.assert_equal(
        loaded._mpc.library.controllers, loop.controller._mpc.library.controllers
    )
    loop.plant.reset()
    Loop(loaded, loop.plant).run(1.0)
    assert loaded._learner.refits_installed + loaded._learner.refits_rejected
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_opens_whole(tmp_path, version):
    controller = Controller.from_config("cartpole")
    controller.load(DATA / f"cartpole_v{version}.pimodel")
    prediction, expected = (
        controller.predict(*PROBE),
        json.loads((DATA / f"cartpole_v{version}.json").read_text()),
    )
    np.testing.assert_allclose(prediction.mean[-1], expected["mean"], rtol=1e-6)
    controller.save(tmp_path / "again")
    with np.load(DATA / f"cartpole_v{version}.pimodel") as old, np.load(tmp_path / "again") as new:
        for name in set(old) - {"header"}:
            np.testing.assert_array_equal(new[name], old[name], name)
    assert len(controller._mpc.library.controllers) == 1
    assert controller._learner.snapshot().memory.count == expected["memory_rows"]
    assert controller.diagnostics()["verified"]


@pytest.mark.parametrize("damage", ["truncated", "flipped", "text"])
def test_a_damaged_file_is_refused_and_never_overwritten(tmp_path, saved, damage):
    middle = len(saved) // 2
    content = {
        "truncated": saved[:middle],
        "flipped": saved[:middle]
        + bytes(byte ^ 255 for byte in saved[middle : middle + 200])
        + saved[middle + 200 :],
        "text": b"my notes",
    }[damage]
    path, controller = tmp_path / "model", Controller.from_config("cartpole")
    path.write_bytes(content)
    for action in (controller.load, controller.save):
        with pytest.raises(InputError, match="truncated, damaged or no pi_control model"):
            action(path)
    assert path.read_bytes() == content


def test_another_robots_file_is_refused_and_never_overwritten(tmp_path):
    path = tmp_path / "model"
    arm().save(path)
    content = path.read_bytes()
    others = [
        Controller.from_config("cartpole"),
        arm(gravity_compensated=True),
        arm(prior="inertia"),
        arm(robot_description=ARM.replace('"1.5"', '"2.5"')),
    ]
    for action in [method for other in others for method in (other.load, other.save)]:
        with pytest.raises(InputError, match="for another robot"):
            action(path)
    assert path.read_bytes() == content
    arm(joint={"elbow": {"max_effort": 20}}, horizon=10).load(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("posterior.held", np.array([9999]), "do not fit"),
        ("posterior.alpha", np.zeros((2, 3)), "malformed"),
        ("header", np.array(json.dumps({"format": "pi_control model", "version": 99})), "Upgrade"),
        ("prior.lift", np.array([{}]), "damaged"),
    ],
)
def test_inconsistent_contents_are_refused(tmp_path, saved, key, value, message):
    path = tmp_path / "model.npz"
    path.write_bytes(saved)
    np.savez(path, **{**np.load(path), key: value})
    with pytest.raises(InputError, match=message):
        Controller.from_config("cartpole").load(path)


def test_a_write_that_fails_leaves_the_old_file(tmp_path, saved, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    path, controller = tmp_path / "model", Controller.from_config("cartpole")
    path.write_bytes(saved)
    controller.load(path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        controller.save(path)
    assert path.read_bytes() == saved
    assert list(tmp_path.iterdir()) == [path]
