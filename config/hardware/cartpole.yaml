# An example for ros2_control's controller manager: raw effort to a cart.
controller_manager:
  ros__parameters:
    update_rate: 500
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    effort_controller:
      type: forward_command_controller/ForwardCommandController

effort_controller:
  ros__parameters:
    joints: [cart]  # in the order of actuated_joints: commands carry no names
    interface_name: effort
