"""The commands that run one node. Each imports only its own."""

import argparse

from pi_control.ros.process import run_node


def node(arguments: argparse.Namespace) -> int:
    from pi_control.ros.controller_node import ControllerNode

    return run_node(ControllerNode, arguments.ros)


def watchdog(arguments: argparse.Namespace) -> int:
    from pi_control.ros.watchdog_node import WatchdogNode

    return run_node(WatchdogNode, arguments.ros)


def simulator(arguments: argparse.Namespace) -> int:
    from pi_control.cli.task import load_task
    from pi_control.ros.simulator_node import SimulatorNode

    plant = load_task(arguments, demo=True).plant
    return run_node(lambda: SimulatorNode(plant), arguments.ros)
