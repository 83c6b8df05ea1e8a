# Swing up and balance a cart-pole. docs/parameters.md explains each key.
/**:
  ros__parameters:
    urdf: package://pi_control/urdf/cartpole.urdf
    joints: [cart, pole]
    actuated_joints: [cart]
    gravity_compensated: false
    goal: [0.0, 3.141592653589793]
    horizon: 40
    velocity_weight: 0.018
    acceleration_weight: 0.0
    effort_weight: 0.15
    effort_change_weight: 0.03
    terminal_weight: 0.2
    excitation: 0.3
    joint:
      cart:
        weight: 3.0
