# Swing up and balance a double pendulum on a cart. docs/parameters.md explains each key.
/**:
  ros__parameters:
    urdf: package://pi_control/urdf/double_cartpole.urdf
    joints: [cart, pole1, pole2]
    actuated_joints: [cart]
    gravity_compensated: false
    goal: [0.0, 3.141592653589793, 0.0]
    horizon: 50
    velocity_weight: 0.04
    acceleration_weight: 0.0
    effort_weight: 0.5
    effort_change_weight: 0.03
    terminal_weight: 2.0
    excitation: 0.15
