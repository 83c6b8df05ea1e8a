# A PUMA 560 that holds its pose until it is given a goal. docs/parameters.md explains each key.
/**:
  ros__parameters:
    urdf: package://pi_control/urdf/puma560.urdf
    joints: [joint1, joint2, joint3, joint4, joint5, joint6]
    gravity_compensated: false
    joint:
      joint1: {rotor_inertia: 0.7840}
      joint2: {rotor_inertia: 2.3248}
      joint3: {rotor_inertia: 0.5769}
      joint4: {rotor_inertia: 0.1908}
      joint5: {rotor_inertia: 0.1707}
      joint6: {rotor_inertia: 0.1941}
