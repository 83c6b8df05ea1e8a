# Swing up and balance a double pendulum on a cart. docs/parameters.md explains each key.
/**:
  ros__parameters:
    urdf: package://pi_control/urdf/double_cartpole.urdf
    joints: [cart, pole1, pole2]
    actuated_joints: [cart]
    gravity_compensated: false
    goal: [0.0, 3.141592653589793, 0.0]
    horizon: 70
    velocity_weight: 0.02
    acceleration_weight: 0.0
    effort_weight: 0.2
    effort_change_weight: 0.05
    terminal_weight: 3.0
    excitation: 0.3
