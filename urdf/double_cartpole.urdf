<?xml version="1.0"?>
<!-- A 0.5 kg cart on a 6 m rail, with two uniform rods of 0.5 kg and 0.6 m. Zero is hanging. -->
<robot name="double_cartpole">
  <link name="world"/>
  <link name="rail">
    <visual>
      <geometry><box size="6.2 0.02 0.02"/></geometry>
      <material name="grey"><color rgba="0.5 0.5 0.5 1"/></material>
    </visual>
  </link>
  <link name="cart_body">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0.0008" iyy="0.002" izz="0.002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><box size="0.2 0.1 0.1"/></geometry>
      <material name="blue"><color rgba="0.1 0.4 0.7 1"/></material>
    </visual>
  </link>
  <link name="rod1">
    <inertial>
      <origin xyz="0 0 -0.3"/>
      <mass value="0.5"/>
      <inertia ixx="0.015" iyy="0.015" izz="0.000025" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.06 -0.3"/>
      <geometry><cylinder radius="0.01" length="0.6"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="rod2">
    <inertial>
      <origin xyz="0 0 -0.3"/>
      <mass value="0.5"/>
      <inertia ixx="0.015" iyy="0.015" izz="0.000025" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.08 -0.3"/>
      <geometry><cylinder radius="0.01" length="0.6"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="tip"/>
  <joint name="mount" type="fixed">
    <parent link="world"/>
    <child link="rail"/>
    <origin xyz="0 0 1.5"/>
  </joint>
  <joint name="cart" type="prismatic">
    <parent link="rail"/>
    <child link="cart_body"/>
    <axis xyz="1 0 0"/>
    <limit lower="-3" upper="3" effort="20" velocity="10"/>
  </joint>
  <joint name="pole1" type="continuous">
    <parent link="cart_body"/>
    <child link="rod1"/>
    <axis xyz="0 -1 0"/>
  </joint>
  <joint name="pole2" type="continuous">
    <parent link="rod1"/>
    <child link="rod2"/>
    <origin xyz="0 0 -0.6"/>
    <axis xyz="0 -1 0"/>
  </joint>
  <joint name="tip_mount" type="fixed">
    <parent link="rod2"/>
    <child link="tip"/>
    <origin xyz="0 0 -0.6"/>
  </joint>
</robot>
