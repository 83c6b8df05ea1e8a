"""What the launch files do. `ros2 launch` imports this with the system's Python: no Numba."""

from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import LifecycleNode, Node

from launch import LaunchDescription
from pi_control.settings.files import find_config, read_config
from pi_control.settings.node import NODE_NAME
from pi_control.settings.parsing import parse_settings
from pi_control.settings.ros2_control import hardware_interface


def _our_nodes(
    config: str, namespace: str, parameters: dict[str, Any], remappings: list[tuple[str, str]]
) -> list[Any]:
    """The config goes by --params-file, since launch refuses some that the nodes can read."""
    shared = {
        "package": "pi_control",
        "namespace": namespace,
        "ros_arguments": ["--params-file", str(find_config(config))],
        "parameters": [{**parameters, "require_watchdog": True}],
        "remappings": remappings,
        "output": "screen",
    }
    controller = LifecycleNode(executable="controller", name=NODE_NAME, **shared)
    if parse_settings(read_config(config)).shadow:
        return [controller]
    return [Node(executable="watchdog", **shared), controller]


def simulation(rig: str) -> Any:
    """A shipped rig in a simulator."""

    def actions(context: Any) -> list[Any]:
        given = context.launch_configurations
        config, gazebo = given["config"], given["sim"] == "gazebo"
        plant = find_config(rig).parent / "plants" / f"{rig}.yaml"
        arguments = ["simulator", config, "--sim", given["sim"], "--plant", str(plant)]
        simulator = Node(
            package="pi_control",
            executable="pi-control",
            namespace=given["namespace"],
            arguments=arguments + ["--gui"] * (given["gui"] == "true"),
            output="screen",
        )
        parameters = {"autostart": given["autostart"] == "true", "use_sim_time": gazebo}
        return [simulator, *_our_nodes(config, given["namespace"], parameters, [])]

    flag = ["true", "false"]
    return LaunchDescription(
        [
            DeclareLaunchArgument("sim", default_value="builtin", choices=["builtin", "gazebo"]),
            DeclareLaunchArgument("gui", default_value="false", choices=flag),
            DeclareLaunchArgument("autostart", default_value="true", choices=flag),
            DeclareLaunchArgument("config", default_value=rig),
            DeclareLaunchArgument("namespace", default_value=""),
            OpaqueFunction(function=actions),
        ]
    )


def hardware() -> Any:
    """A real rig under ros2_control. The controller waits for the operator's transitions."""

    def actions(context: Any) -> list[Any]:
        from pi_control.robot.robot import load_robot  # only this launch needs Pinocchio

        given = context.launch_configurations
        settings = parse_settings(read_config(config := given["config"]))
        floats = load_robot(settings).supports_itself(settings.gravity_compensated)
        parameters, remapping = hardware_interface(
            settings, floats, given["controllers"], given["controller"]
        )
        return _our_nodes(
            config, given["namespace"], {**parameters, "autostart": False}, [remapping]
        )

    return LaunchDescription(
        [
            DeclareLaunchArgument("config", description="a shipped rig, or the path of a config"),
            DeclareLaunchArgument("controllers", description="the controller manager's YAML file"),
            DeclareLaunchArgument(
                "controller", default_value="", description="which of its controllers to command"
            ),
            DeclareLaunchArgument("namespace", default_value=""),
            OpaqueFunction(function=actions),
        ]
    )
