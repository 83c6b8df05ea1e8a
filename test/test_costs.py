"""Users' own cost terms."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from rigs import PUMA_POSE, Loop, arm, plant_for, simulated

from pi_control import Controller, InputError

EXAMPLE = Path(__file__).parents[1] / "examples" / "above_table.py"


def fence(q, v, u):
    return 30.0 * np.maximum(q[:, :1] - 0.5, 0.0)


def fence_jacobian(q, v, u):
    return 30.0 * (q[:, :1, None] > 0.5) * np.eye(5)[0]


@pytest.mark.parametrize("solver", ["forward_backward", "sampling"])
def test_the_examples_tool_stays_above_the_table_until_the_term_is_removed(solver):
    example = runpy.run_path(str(EXAMPLE))
    loop = Loop(*simulated("puma560", solver=solver, refit_period=3600))
    loop.probe().run(0.5).positions.clear()
    loop.controller.add_cost("table", example["above_table"])
    loop.controller.set_pose_goal([0.6, 0.1, 0.6], near=loop.plant.q)
    heights = [loop.plant.frame.pose(q)[2, 3] for q in loop.run(3.0).positions]
    assert example["TABLE_M"] < min(heights) <= heights[-1] < example["TABLE_M"] + 0.03
    loop.controller.remove_cost("table")
    assert loop.plant.frame.pose(loop.run(2.0).plant.q)[2, 3] == pytest.approx(0.6, abs=0.002)


@pytest.mark.parametrize("solver", ["forward_backward", "sampling"])
@pytest.mark.parametrize("jacobian", [None, fence_jacobian])
def test_both_solvers_heed_a_term(solver, jacobian):
    loop = Loop(*simulated("cartpole", solver=solver, goal=[1.0, 0.0], refit_period=3600))
    loop.controller.add_cost("fence", fence, jacobian)
    assert 0.35 < np.max(loop.run(3.0).positions, axis=0)[0] < 0.6
    assert not loop.controller.fault


def test_a_term_on_effort_sees_the_effort_that_is_sent():
    free = np.abs(Loop(*simulated("cartpole", goal=[1.0, 0.0])).run(1.0).efforts).max()
    peaks = []
    for seed in range(5):
        loop = Loop(*simulated("cartpole", seed, goal=[1.0, 0.0], excitation=0.0))
        loop.controller.add_cost("gentle", lambda q, v, u: 10.0 * (u - u.clip(-1.0, 1.0)))
        peaks.append(np.abs(loop.run(1.0).efforts).max())
    assert np.median(peaks) < 1.3 < 0.5 * free
    assert max(peaks) < 1.4


def test_terms_outlive_tune_reset_and_load(tmp_path):
    loop = Loop(*simulated("cartpole", goal=[1.0, 0.0]))
    loop.controller.save(tmp_path / "model")
    loop.controller.add_cost("fence", fence)
    loop.controller.tune(position_weight=2.0)
    loop.controller.reset()
    loop.controller.load(tmp_path / "model")
    assert 0.45 < np.max(loop.run(3.0).positions, axis=0)[0] < 0.6
    with pytest.raises(InputError, match="cannot see"):
        loop.controller.compose([0.0, 0.0])
    with pytest.raises(InputError, match=r"no cost 'fense'.*'fence'"):
        loop.controller.remove_cost("fense")


@pytest.mark.parametrize(
    ("residual", "jacobian", "message"),
    [
        (lambda q, v, u: 1 / 0, None, "ZeroDivisionError"),
        (lambda q: q, None, "It gets q, v and u"),
        ("fence", None, "not callable"),
        (lambda q, v, u: q[:, 0], None, r"shape \(1,\)"),
        (lambda q, v, u: q[:1], None, r"Return \(rows, k\)"),
        (lambda q, v, u: q @ q.T, None, "same k"),
        (lambda q, v, u: None, None, r"shape \(\)"),
        (lambda q, v, u: q + np.nan, None, "not finite"),
        (lambda q, v, u: q, lambda q, v, u: -np.tile(np.eye(4, 12), (len(q), 1, 1)), "is wrong"),
        (lambda q, v, u: q, lambda q, v, u: np.eye(4), r"Return \(1, 4, 12\)"),
    ],
)
def test_a_bad_term_is_refused_with_its_cause_and_the_old_one_stays(residual, jacobian, message):
    controller, calls = arm(), []
    controller.add_cost("mine", lambda q, v, u: calls.append(1) or 0.0 * v)
    with pytest.raises(InputError, match=f"'mine'.*{message}"):
        controller.add_cost("mine", residual, jacobian)
    calls.clear()
    assert not Loop(controller, plant_for(controller)).probe().controller.fault
    assert calls


@pytest.mark.parametrize("solver", ["forward_backward", "sampling"])
@pytest.mark.parametrize("failure", [lambda v: 1 / 0, lambda v: v[0], lambda v: v + np.nan])
def test_a_term_that_fails_later_stops_the_rig(solver, failure):
    loop = Loop(*simulated("puma560", solver=solver, refit_period=3600))
    loop.controller.add_cost("mine", lambda q, v, u: failure(v) if loop.t > 1.0 else 0.0 * v)
    loop.run(0.9, PUMA_POSE).run(2.5, PUMA_POSE + 0.5)
    assert "The cost 'mine'" in loop.controller.fault
    assert np.abs(loop.plant.v).max() < 0.01


def test_a_config_names_its_terms():
    loop = Loop(*simulated("cartpole", goal=[1.0, 0.0], costs=["test_costs:fence"]))
    assert np.max(loop.run(2.0).positions, axis=0)[0] < 0.6
    for name in ("no_such_module:fence", "test_costs:no_such_function", "not a name"):
        with pytest.raises(InputError, match="cannot be imported"):
            Controller.from_config("cartpole", costs=[name])


def test_a_term_needs_a_name():
    with pytest.raises(InputError, match="needs a name"):
        Controller.from_config("cartpole").add_cost(" ", fence)
