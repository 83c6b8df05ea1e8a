"""A real rig: ros2 launch pi_control hardware.launch.py config:=FILE controllers:=FILE"""

from pi_control.ros.launching import hardware


def generate_launch_description():
    return hardware()
