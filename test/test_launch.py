import os
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from rigs import ARM, UPRIGHT, arm, plant_for
from std_msgs.msg import Float64MultiArray

from pi_control import InputError
from pi_control.resources import resolve
from pi_control.robot.robot import load_robot
from pi_control.ros.isolation import child
from pi_control.settings.files import read_config
from pi_control.settings.parsing import parse_settings
from pi_control.settings.ros2_control import hardware_interface
from pi_control.sim.gazebo_world import build_world


def controllers(rig):
    return f"package://pi_control/config/hardware/{rig}.yaml"


def interface(rig, controllers_file, chosen=""):
    settings = parse_settings(read_config(rig))
    floats = load_robot(settings).supports_itself(settings.gravity_compensated)
    return hardware_interface(settings, floats, controllers_file, chosen)


def test_each_rig_gets_the_output_that_suits_it():
    assert interface("cartpole", controllers("cartpole")) == (
        {"output": "effort"},
        ("commands", "effort_controller/commands"),
    )
    parameters, remapping = interface("puma560", controllers("puma560"))
    assert (parameters["output"], parameters["joint.joint2.p_gain"]) == ("trajectory", 3000.0)
    assert remapping == ("joint_trajectory", "arm_controller/joint_trajectory")


@pytest.mark.parametrize(
    ("chosen", "old", "new", "message"),
    [
        ("effort_controller", "[joint1, joint2,", "[joint2, joint1,", "in this order"),
        (
            "effort_controller",
            "interface_name: effort",
            "interface_name: position",
            "interface_name",
        ),
        ("", "cmd_timeout: 0.1", "cmd_timeout: 0.0", "cmd_timeout above"),
        ("", "{p: 3000.0,", "{i: 5.0, p: 3000.0,", "each gain i"),
        ("arm_controler", "", "", "Did you mean 'arm_controller'"),
    ],
)
def test_an_unsafe_controller_file_is_refused(tmp_path, chosen, old, new, message):
    path = tmp_path / "controllers.yaml"
    path.write_text(resolve(controllers("puma560")).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        interface("puma560", str(path), chosen)


def test_the_gazebo_world_has_the_plants_masses():
    plant = plant_for(arm(), mass_error=0.0, mass_scale=(2.0,), payload_mass=0.5)
    model = ET.fromstring(build_world(ET.fromstring(ARM), plant)).find("world/model[@name='rig']")
    masses = [float(mass.text) for mass in model.iter("mass")]
    np.testing.assert_allclose(sorted(masses), [1.3, 2.0, 3.0, 4.0])
    assert len(model.findall("joint")) == 5


def test_autostart_reaches_active_in_namespaces_side_by_side(make_bench):
    for _ in range(int(os.environ.get("LAUNCH_ROUNDS", 2))):
        benches = [make_bench(rate=50), make_bench(rate=50)]
        processes = [bench.start(autostart=True) for bench in benches]
        for bench in benches:
            bench.until(lambda bench=bench: bench.commands, 180)
        for process in processes:
            process.terminate()
        assert [process.wait(10) for process in processes] == [0, 0]


def launched(bench, *arguments):
    pytest.importorskip("launch_ros", reason="no registry has it; it comes with a ROS distribution")
    (bench.folder / "node.log").touch()
    ros2 = [sys.executable, shutil.which("ros2"), "launch", "pi_control"]
    return child([*ros2, *arguments, f"namespace:={bench.namespace}"], stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("rig", ["cartpole", "double_cartpole", "puma560"])
def test_a_rigs_launch_file_reaches_active(make_bench, rig):
    bench = make_bench(rig)
    bench.publishing = False
    with launched(bench, f"{rig}.launch.py"):
        bench.until(lambda: bench.commands and bench.status.get("state") == "active", 180)
        assert {"pi_watchdog", "pi_simulator"} <= set(bench.node.get_node_names())


def test_a_launch_file_swings_up_in_gazebo(bench):
    pytest.importorskip("gz.transport14", reason="needs Gazebo Ionic")
    bench.follow_the_simulator()
    with launched(bench, "cartpole.launch.py", "sim:=gazebo"):
        bench.until(lambda: bench.commands, 180)
        bench.holds(UPRIGHT, 0.1)


def test_the_hardware_launch_file_never_activates_by_itself(bench):
    bench.node.create_subscription(Float64MultiArray, "effort_controller/commands", print, 1)
    with launched(
        bench, "hardware.launch.py", "config:=cartpole", f"controllers:={controllers('cartpole')}"
    ):
        assert bench.change("configure")
        bench.spin(2.0)
        assert bench.state() == "inactive"
        assert bench.node.count_publishers("effort_controller/commands") == 2
        assert bench.change("activate")
