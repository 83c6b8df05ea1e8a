# The simulated cart-pole. Only the simulator reads this file.
mass_error: 0.3
viscous: [0.1, 0.002]
coulomb: [0.1, 0.002]
stiction: 0.5
spring: [0.2, 0.0]
cogging: [0.1, 0.0]
position_noise: 0.01
velocity_noise: 0.01
resolution: 0.0005
trial_time: 4.0
tolerance: 0.08
# The demo's rig has a light cart and a weight beyond the rod's tip, and the URDF knows of neither.
demo:
  mass_error: 0.05
  mass_scale: [0.7, 1.0]
  payload_mass: 0.3
  payload_offset: [0.0, 0.0, -0.2]
  position_noise: 0.002
