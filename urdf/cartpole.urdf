<?xml version="1.0"?>
<!-- A 0.5 kg cart on a 4 m rail, with a uniform rod of 0.5 kg and 0.5 m. Zero is hanging. -->
<robot name="cartpole">
  <link name="world"/>
  <link name="rail">
    <visual>
      <geometry><box size="4.2 0.02 0.02"/></geometry>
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
  <link name="rod">
    <inertial>
      <origin xyz="0 0 -0.25"/>
      <mass value="0.5"/>
      <inertia ixx="0.0104167" iyy="0.0104167" izz="0.000025" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.06 -0.25"/>
      <geometry><cylinder radius="0.01" length="0.5"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="tip"/>
  <joint name="mount" type="fixed">
    <parent link="world"/>
    <child link="rail"/>
    <origin xyz="0 0 1"/>
  </joint>
  <joint name="cart" type="prismatic">
    <parent link="rail"/>
    <child link="cart_body"/>
    <axis xyz="1 0 0"/>
    <limit lower="-2" upper="2" effort="10" velocity="10"/>
  </joint>
  <joint name="pole" type="continuous">
    <parent link="cart_body"/>
    <child link="rod"/>
    <axis xyz="0 -1 0"/>
  </joint>
  <joint name="tip_mount" type="fixed">
    <parent link="rod"/>
    <child link="tip"/>
    <origin xyz="0 0 -0.5"/>
  </joint>
</robot>
