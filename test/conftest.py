import importlib.util
import os

import pytest

from pi_control.ros.isolation import private_network

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ.update(private_network())


def has_gazebo():
    """Ionic, that is: Jazzy comes with an older one."""
    return importlib.util.find_spec("gz") and importlib.util.find_spec("gz.transport14")


def pytest_configure(config):
    config.addinivalue_line("markers", "live: runs nodes in real time")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Gazebo tests that `-m` selects never skip. A plain run, such as colcon's, may lack Gazebo."""
    skips = not config.option.markexpr and not has_gazebo()
    for item in items:
        if "make_bench" in item.fixturenames or "the_demo_" in item.name:
            item.add_marker("live")
        if skips and item.get_closest_marker("gazebo"):
            item.add_marker(pytest.mark.skip(reason="needs Gazebo: `make test-gazebo`"))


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
