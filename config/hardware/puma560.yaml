# An example for ros2_control's controller manager: an arm that cannot support itself.
controller_manager:
  ros__parameters:
    update_rate: 1000
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    arm_controller:
      type: joint_trajectory_controller/JointTrajectoryController
    effort_controller:
      type: forward_command_controller/ForwardCommandController

arm_controller:
  ros__parameters:
    joints: [joint1, joint2, joint3, joint4, joint5, joint6]
    command_interfaces: [effort]
    state_interfaces: [position, velocity]
    allow_nonzero_velocity_at_trajectory_end: true
    cmd_timeout: 0.1  # then it holds the measured position, and sags by gravity torque / p
    constraints:
      stopped_velocity_tolerance: 0.0
    gains:
      joint1: {p: 1500.0, d: 80.0}
      joint2: {p: 3000.0, d: 120.0}
      joint3: {p: 1500.0, d: 40.0}
      joint4: {p: 150.0, d: 6.0}
      joint5: {p: 150.0, d: 6.0}
      joint6: {p: 150.0, d: 6.0}

# Used only if asked for, with controller:=effort_controller. It holds its last effort for ever.
effort_controller:
  ros__parameters:
    joints: [joint1, joint2, joint3, joint4, joint5, joint6]
    interface_name: effort
