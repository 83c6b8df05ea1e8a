from pathlib import Path

from setuptools import find_packages, setup

SHARE = "share/pi_control"
FOLDERS = ["launch", "urdf", "config", *(str(p) for p in Path("config").iterdir() if p.is_dir())]
MESSAGES = ["diagnostic", "geometry", "sensor", "std", "trajectory", "visualization"]


def shared(folder: str) -> tuple[str, list[str]]:
    return f"{SHARE}/{folder}", sorted(str(p) for p in Path(folder).iterdir() if p.is_file())


setup(
    name="pi_control",
    version="0.1.0",
    description="A ROS 2 controller that learns a robot's dynamics while it moves",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["pi_control*"]),
    package_data={"pi_control": ["py.typed", "recordings/report/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pi_control"]),
        (SHARE, ["package.xml"]),
        *map(shared, FOLDERS),
    ],
    install_requires=[
        "coverage>=7.6.1",  # Numba fails to import beside an older one, such as Ubuntu 24.04's
        "gpytorch>=1.12",
        "jinja2",
        "matplotlib>=3.6",
        "numba>=0.61.2,<0.69",  # numerics/ uses its private parts
        "numpy>=1.26",
        "pillow",
        "pin>=3.4,<4.2",  # robot/rigid_body.py reads its buffers
        "pyyaml",
        "rosbags>=0.11",
        "scipy>=1.11",
        "torch>=2.2",
        "tqdm",
        "xacro",
    ],
    extras_require={
        "ros": [
            "ros-rclpy[fastrtps]==9.1.2",
            "ros-std-srvs==5.5.1",
            *(f"ros-{name}-msgs==5.5.1" for name in MESSAGES),
        ],
        "benchmark": ["crocoddyl>=3.2", "example-robot-data", "pytorch_mppi>=0.9"],
        "test": [
            "colcon-core",
            "colcon-ros",
            "mujoco>=3.3",
            "pytest",
            "setuptools>=70.1",
            "threadpoolctl",
        ],
        "lint": ["import-linter", "mypy", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            "pi-control = pi_control.cli.main:main",
            "controller = pi_control.cli.main:controller",
            "watchdog = pi_control.cli.main:watchdog",
        ]
    },
)
