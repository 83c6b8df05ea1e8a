"""Only a model that has proved itself is trusted, saved over another, or spared the probe."""

import numpy as np
import pytest
from rigs import PUMA_POSE, Loop, arm, plant_for, simulated

from pi_control import Controller, InputError
from pi_control.learning.files import check_writable

STATE = PUMA_POSE, np.full(6, 0.3), np.ones((5, 6))


def moved(**parameters):
    return Loop(*simulated("puma560", **parameters)).probe().wander(2.0, PUMA_POSE).run(0.5)


def probes(loop):
    return bool(loop.run(0.02).controller.diagnostics()["probing"])


def test_forgetting_in_motion_brakes_the_arm_and_probes_it_again():
    loop = moved().run(0.15, PUMA_POSE + 0.7)
    assert not probes(loop)
    loop.controller.forget()
    assert probes(loop) and not loop.controller.diagnostics()["verified"]
    np.testing.assert_allclose(loop.run(3.0).plant.q, PUMA_POSE + 0.7, atol=0.003)
    assert (np.abs(loop.velocities) < loop.controller.robot.max_velocity).all()


def test_only_a_model_that_has_moved_is_spared_the_probe_after_loading(tmp_path):
    still = Loop(*simulated("puma560")).probe().run(3.0)
    for loop, name in ((still, "still"), (moved(), "moved")):
        loop.controller.save(tmp_path / name)
        again = Loop(*simulated("puma560", expect_contact=True))
        again.controller.load(tmp_path / name)
        assert probes(again) == (name == "still")


def test_with_learning_off_nothing_changes_the_predictions():
    loop = Loop(*simulated("puma560", learning=False))
    before = loop.controller.predict(*STATE)
    after = loop.probe().wander(1.0, PUMA_POSE).controller.predict(*STATE)
    np.testing.assert_array_equal(after.mean, before.mean)


def test_a_rollback_undoes_the_probe_and_a_snapshot_never_changes():
    loop = Loop(*simulated("puma560"))
    before, snapshot = loop.controller.predict(*STATE).mean, loop.controller.snapshot()
    parameters = snapshot.state.prior.parameters.copy()
    assert not np.allclose(loop.probe().controller.predict(*STATE).mean, before)
    loop.controller.rollback()
    np.testing.assert_array_equal(loop.controller.predict(*STATE).mean, before)
    np.testing.assert_array_equal(snapshot.state.prior.parameters, parameters)


def test_feedback_in_a_stop_keeps_the_rate_limit():
    loop = moved(joint={f"joint{j}": {"max_effort_rate": 500.0} for j in range(1, 7)})
    controller, plant = loop.run(0.3, PUMA_POSE + 0.6).controller, loop.plant
    efforts = [controller.step(loop.t, *plant.measure())]
    controller.stop()
    for k in range(1, 200):
        plant.advance(efforts[-1], 0.004)
        controller.sense(t := loop.t + 0.004 * k, *plant.measure())
        efforts.append(controller.feedback(t) if k % 5 else controller.step(t, None, None))
    assert 1.9 < np.abs(np.diff(efforts, axis=0)).max() <= 2.0 + 1e-9


def test_loading_drops_a_trajectory_that_has_begun(tmp_path):
    loop = moved()
    loop.controller.save(tmp_path / "model")
    loop.controller.set_trajectory([2.0], [loop.plant.q + 0.8])
    start = loop.run(0.3).plant.q.copy()
    loop.controller.load(tmp_path / "model")
    loop.t += 1.0
    assert np.abs(loop.run(1.0).plant.q - start).max() < 0.05


def test_a_trajectory_waits_for_the_probe():
    loop = Loop(*simulated("puma560"))
    loop.controller.set_trajectory([1.0], [PUMA_POSE], start_time=0.0)
    errors, start = [], loop.plant.q.copy()
    assert np.abs(loop.probe().plant.q - start).max() < 0.02
    for _ in range(60):
        errors.append(loop.plant.q - loop.run(0.02).controller.reference[1, :6])
    assert np.abs(errors).max() < 0.03
    np.testing.assert_allclose(loop.plant.q, PUMA_POSE, atol=0.005)


def test_a_verified_file_is_kept_from_an_untried_model_and_beside_a_better_one(tmp_path):
    loop, path = moved(), tmp_path / "arm.pimodel"
    loop.controller.save(path)
    first = path.read_bytes()
    with pytest.raises(InputError, match="has not yet proved itself"):
        Controller.from_config("puma560").save(path)
    (tmp_path / ".arm.pimodel.draft").write_bytes(b"what a kill left behind")
    loop.wander(1.0, PUMA_POSE, 1).controller.save(path)
    assert sorted(each.name for each in tmp_path.iterdir()) == [path.name, f"{path.name}.previous"]
    assert (tmp_path / "arm.pimodel.previous").read_bytes() == first != path.read_bytes()


def test_a_path_that_cannot_take_a_model_is_known_before_the_save(tmp_path):
    (tmp_path / "file").touch()
    check_writable(tmp_path / "new" / "folder" / "model")
    for path in (tmp_path, tmp_path / "file" / "model"):
        with pytest.raises(InputError, match="Cannot write"):
            check_writable(path)


def test_the_mount_that_the_probe_found_is_saved(tmp_path):
    controller = arm()
    plant = plant_for(controller, coulomb=(0.3,))
    plant._body.gravity = [0.0, 0.0, 9.81]
    Loop(controller, plant).probe().wander(2.0, np.zeros(4), size=0.15)
    controller.save(tmp_path / "model")
    loaded = arm()
    loaded.load(tmp_path / "model")
    np.testing.assert_allclose(loaded._supervisor.model.gravity, [0.0, 0.0, 9.81])
