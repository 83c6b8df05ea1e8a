"""`solver: sampling` in the node, across processes."""

import numpy as np
from rigs import UPRIGHT


def test_it_swings_up_live_and_reports_its_samples(bench):
    bench.activate(solver="sampling")
    bench.holds(UPRIGHT, 0.2)
    assert 5 <= float(bench.status["effective_sample_size"]) <= 125

    assert "keep_out_clearance_m" not in bench.status
    assert not bench.set("keep_out", [0.0, 5.0, 1.0]).successful
    assert bench.set("keep_out", [0.0, 5.0, 1.0, 1.0]).successful
    bench.until(lambda: "keep_out_clearance_m" in bench.status)
    assert np.isclose(float(bench.status["keep_out_clearance_m"]), 4.1, atol=0.3)
