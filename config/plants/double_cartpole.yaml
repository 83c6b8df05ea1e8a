# The simulated double pendulum on a cart. Only the simulator reads this file.
mass_error: 0.3
viscous: [0.1, 0.002, 0.002]
coulomb: [0.1, 0.002, 0.002]
stiction: 0.5
spring: [0.2, 0.0, 0.0]
cogging: [0.1, 0.0, 0.0]
position_noise: 0.001
velocity_noise: 0.01
resolution: 0.0005
trial_time: 6.0
tolerance: 0.15
