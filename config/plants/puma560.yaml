# The simulated PUMA 560. Only the simulator reads this file.
mass_error: 0.3
payload_mass: 2.0
payload_offset: [0.0, 0.0, 0.1]
viscous: [5.80, 9.50, 3.98, 0.41, 0.43, 0.22]
coulomb: [26.0, 10.6, 6.4, 1.07, 0.85, 0.55]
stiction: 0.3
spring: [1.0, 1.0, 0.5, 0.1, 0.1, 0.1]
cogging: [0.5, 0.5, 0.3, 0.05, 0.05, 0.05]
position_noise: 0.0001
velocity_noise: 0.003
resolution: 0.00005
start: [0.0, 0.7854, -2.8, 0.0, 0.7854, 0.0]
trial_time: 4.0
tolerance: 0.002
demo:
  goals: [
     0.6, 0.5, -2.4,  0.5, 1.0,  0.5,
    -0.5, 1.0, -3.0, -0.4, 0.4, -0.5,
     0.3, 0.3, -2.6,  0.0, 0.9,  0.8,
    -0.4, 0.9, -2.2,  0.6, 0.3,  0.0,
     0.5, 0.6, -2.9, -0.3, 1.1, -0.6,
     0.0, 0.8, -2.5,  0.0, 0.7,  0.0]
  payload_from_goal: 3
