import os

import pytest

from pi_control.ros.isolation import private_network

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ.update(private_network())


@pytest.fixture
def make_bench(tmp_path):
    from ros_rig import Bench

    benches = []

    def make(*arguments, **options):
        benches.append(Bench(tmp_path, *arguments, **options))
        return benches[-1]

    yield make
    for bench in benches:
        bench.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()
