"""The simulated puma560: ros2 launch pi_control puma560.launch.py [sim:=gazebo]"""

from pi_control.ros.launching import simulation


def generate_launch_description():
    return simulation("puma560")
