"""The simulated double_cartpole: ros2 launch pi_control double_cartpole.launch.py [sim:=gazebo]"""

from pi_control.ros.launching import simulation


def generate_launch_description():
    return simulation("double_cartpole")
