"""The commands that run one node. Each imports only its own."""

import argparse

from pi_control.ros.process import run_node


def node(arguments: argparse.Namespace) -> int:
    from pi_control.ros.nodes.controller import ControllerNode

    return run_node(ControllerNode, arguments.ros)


def watchdog(arguments: argparse.Namespace) -> int:
    from pi_control.ros.nodes.watchdog import WatchdogNode

    return run_node(WatchdogNode, arguments.ros)


def simulator(arguments: argparse.Namespace) -> int:
    from pi_control.cli.task import load_task

    task = load_task(arguments, demo=True)
    settings, plant = task.settings, task.plant
    if arguments.sim == "builtin":
        from pi_control.ros.sim.simulator import SimulatorNode

        return run_node(lambda: SimulatorNode(plant), arguments.ros)
    from pi_control.robot.urdf import read_urdf
    from pi_control.ros.sim.gazebo_bridge import GazeboBridge
    from pi_control.sim.gazebo_world import build_world

    world = build_world(read_urdf(settings.urdf, settings.robot_description), plant)
    return run_node(lambda: GazeboBridge(plant, world, settings, arguments.gui), arguments.ros)
