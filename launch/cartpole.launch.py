"""The simulated cartpole: ros2 launch pi_control cartpole.launch.py [sim:=gazebo]"""

from pi_control.ros.launching import simulation


def generate_launch_description():
    return simulation("cartpole")
