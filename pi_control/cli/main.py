"""The command line. It imports nothing heavy until a command is chosen."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from pi_control.errors import InputError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_PIP_NAMES = {"pinocchio": "pin", "PIL": "pillow", "yaml": "pyyaml"}
_RIG = "cartpole, double_cartpole, puma560, or the path of a config"


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, but got '{text}'")
    return int(text)


def _add_repeated(parser: argparse.ArgumentParser, option: str, form: str, summary: str) -> None:
    parser.add_argument(option, action="append", default=[], metavar=form, help=summary)


def _add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rig", metavar="RIG", help=_RIG)
    parser.add_argument("--prior", help="urdf, inertia or none")
    _add_repeated(parser, "--set", "NAME=VALUE", "override a parameter")


def _add_recording_options(parser: argparse.ArgumentParser) -> None:
    _add_config_options(parser)
    _add_repeated(parser, "--topic", "USUAL=NAME", "a bag's topic for joint_states or commands")
    keys = "time, JOINT.position, JOINT.velocity or JOINT.effort"
    _add_repeated(parser, "--column", "KEY=TITLE", f"a CSV's column for {keys}")


def _add_rig_options(parser: argparse.ArgumentParser) -> None:
    _add_config_options(parser)
    parser.add_argument("--seed", help="seeds the controller and the plant")
    parser.add_argument(
        "--no-learning",
        dest="learning",
        action="store_false",
        default=None,
        help="freeze the model",
    )
    parser.add_argument("--plant", default="", metavar="FILE", help="the simulated plant")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pi-control", description="Learn a robot's dynamics while controlling it."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> Any:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(target=(f"pi_control.cli.{module}", name))
        return subparser

    demo = command("demo", "demo", "run controller, watchdog and simulator as ROS 2 processes")
    _add_rig_options(demo)
    demo.add_argument("--timeout", type=float, default=30.0, help="seconds allowed for a goal")
    demo.add_argument("--hold", type=float, default=3.0, help="seconds to hold the last goal")
    demo.add_argument("--picture", metavar="FILE", help="default: RIG_demo.png")

    run = command("run", "run", "run learning trials without ROS, in simulated time")
    _add_rig_options(run)
    run.add_argument("--trials", type=_positive, default=10, help="the most to run")
    run.add_argument("--picture", metavar="FILE", help="draw the last trial")
    run.add_argument("--record", metavar="FOLDER", help="write a bag of all trials, for `report`")

    init = command("init", "init", "write a config for a URDF, and list the URDF's defects")
    init.add_argument("urdf", metavar="URDF", help="a URDF or xacro: a path or package://...")
    init.add_argument("-o", "--output", metavar="FILE", help="default: the URDF's name, .yaml")
    init.add_argument(
        "--gravity-compensated",
        type=str.lower,
        choices=["true", "false"],
        help="true if zero torque floats the robot",
    )
    init.add_argument("--joints", nargs="+", metavar="JOINT", help="in the order of the commands")
    init.add_argument("--passive", nargs="+", default=[], metavar="JOINT", help="with no motor")

    check = command(
        "check", "check", "listen to a rig and test it; commands nothing (takes --ros-args)"
    )
    _add_config_options(check)
    check.add_argument("--seconds", type=float, default=3.0, help="how long to listen")

    fit = command("fit", "fit", "learn a model from recordings, and judge it on held-out time")
    _add_recording_options(fit)
    fit.add_argument("recordings", nargs="+", metavar="RECORDING", help="a rosbag2, or CSV")
    _add_repeated(fit, "--held-out", "RECORDING", "judge on this; default: the last fifth")
    fit.add_argument("-o", "--output", metavar="FILE", help="default: model_path, or RIG.pimodel")
    existing = fit.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on from the model in that file")
    existing.add_argument("--replace", action="store_true", help="overwrite that model")

    report = command("report", "report", "draw a recording, a model or both as one HTML page")
    _add_recording_options(report)
    report.add_argument("files", nargs="*", metavar="FILE", help="a rosbag2 or CSV; a saved model")
    report.add_argument("-o", "--output", metavar="FILE", help="default: RIG_report.html")
    report.add_argument("--gif", metavar="FILE", help="write the animation there too")

    ros = " (takes --ros-args --params-file FILE)"
    command("node", "nodes", "run the controller node" + ros)
    command("watchdog", "nodes", "run the watchdog node" + ros)
    simulator = command("simulator", "nodes", "run a simulated rig as a ROS 2 node")
    _add_rig_options(simulator)
    for simulating in (demo, simulator):
        simulating.add_argument("--sim", choices=["builtin", "gazebo"], default="builtin")
        simulating.add_argument("--gui", action="store_true", help="show Gazebo's window")
    return parser


def _install_advice(module: str) -> str:
    package = module.partition(".")[0]
    if package in ("rclpy", "builtin_interfaces", "std_srvs") or package.endswith("_msgs"):
        return (
            "This command needs ROS 2. Source your installation's setup.bash; "
            "or, without one, run: pip install 'pi_control[ros]'"
        )
    if package == "gz":
        return "This command needs Gazebo Ionic with its Python bindings: see docs/gazebo.md."
    return f"Install it for {sys.executable}: pip install {_PIP_NAMES.get(package, package)}"


def main(argv: Sequence[str] | None = None) -> int:
    for variable in _THREAD_VARIABLES:
        os.environ[variable] = "1"  # read when numpy loads; more threads only add latency
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--ros-args") if "--ros-args" in words else len(words)
    arguments = build_parser().parse_args(words[:split])
    arguments.ros = words[split:]
    module, function = arguments.target
    try:
        return int(getattr(importlib.import_module(module), function)(arguments))
    except InputError as error:
        print(f"pi-control: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        print(f"pi-control: {error}. {_install_advice(error.name or '')}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2


def controller() -> int:
    return main(["node", *sys.argv[1:]])


def watchdog() -> int:
    return main(["watchdog", *sys.argv[1:]])
