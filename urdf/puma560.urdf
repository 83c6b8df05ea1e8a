<?xml version="1.0"?>
<!--
  PUMA 560, from the standard DH table of Corke and Armstrong-Hélouvry (1994). Each link's frame
  is its joint's. URDF has no field for rotor inertia: config/puma560.yaml holds it.

  Two links are mended so that strict loaders accept them. Link 1 gets 10 g on its axis and
  inertia about the two axes it never turns on, which changes no torque. Link 3 breaks the
  triangle inequality, so its smallest moment goes from 0.0125 to 0.0201 kg m^2: that
  changes the mass matrix by at most 0.0076 kg m^2, and no gravity torque.
-->
<robot name="puma560">
  <link name="world"/>
  <link name="link1">
    <inertial>
      <origin xyz="0 0 0.67183"/>
      <mass value="0.01"/>
      <inertia ixx="0.1751" iyy="0.1751" izz="0.35" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.335915" rpy="0 0 0"/>
      <geometry><cylinder radius="0.09" length="0.67183"/></geometry>
      <material name="blue"><color rgba="0.1 0.4 0.7 1"/></material>
    </visual>
    <visual>
      <origin xyz="0 -0.1 0.67183" rpy="1.570796327 0 0"/>
      <geometry><cylinder radius="0.08" length="0.2"/></geometry>
      <material name="blue"><color rgba="0.1 0.4 0.7 1"/></material>
    </visual>
  </link>
  <joint name="joint1" type="revolute">
    <parent link="world"/>
    <child link="link1"/>
    <origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.79253" upper="2.79253" effort="97.6" velocity="1.92"/>
  </joint>
  <link name="link2">
    <inertial>
      <origin xyz="0.068 0.006 0.2275"/>
      <mass value="17.4"/>
      <inertia ixx="0.13" iyy="0.524" izz="0.539" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.18 0 0.2275" rpy="0 0 0"/>
      <geometry><box size="0.56 0.18 0.1"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <joint name="joint2" type="revolute">
    <parent link="link1"/>
    <child link="link2"/>
    <origin xyz="0 0 0.67183" rpy="1.570796327 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.78540" upper="3.92699" effort="186.4" velocity="1.51"/>
  </joint>
  <link name="link3">
    <inertial>
      <origin xyz="0 0.07 0.16415"/>
      <mass value="4.8"/>
      <inertia ixx="0.066" iyy="0.0201" izz="0.086" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.0203 0.15 0.15005" rpy="0 0 0"/>
      <geometry><box size="0.11 0.44 0.09"/></geometry>
      <material name="blue"><color rgba="0.1 0.4 0.7 1"/></material>
    </visual>
  </link>
  <joint name="joint3" type="revolute">
    <parent link="link2"/>
    <child link="link3"/>
    <origin xyz="0.4318 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.92699" upper="0.78540" effort="89.4" velocity="2.4"/>
  </joint>
  <link name="link4">
    <inertial>
      <origin xyz="0 0 0.4508"/>
      <mass value="0.82"/>
      <inertia ixx="0.0018" iyy="0.0018" izz="0.0013" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.39" rpy="0 0 0"/>
      <geometry><cylinder radius="0.04" length="0.08"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <joint name="joint4" type="revolute">
    <parent link="link3"/>
    <child link="link4"/>
    <origin xyz="0.0203 0 0.15005" rpy="-1.570796327 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.91986" upper="2.96706" effort="24.2" velocity="5.34"/>
  </joint>
  <link name="link5">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.34"/>
      <inertia ixx="0.0003" iyy="0.0003" izz="0.0004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.04"/></geometry>
      <material name="blue"><color rgba="0.1 0.4 0.7 1"/></material>
    </visual>
  </link>
  <joint name="joint5" type="revolute">
    <parent link="link4"/>
    <child link="link5"/>
    <origin xyz="0 0 0.4318" rpy="1.570796327 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.74533" upper="1.74533" effort="20.1" velocity="5.09"/>
  </joint>
  <link name="link6">
    <inertial>
      <origin xyz="0 0 0.032"/>
      <mass value="0.09"/>
      <inertia ixx="0.00015" iyy="0.00015" izz="4e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.03" rpy="0 0 0"/>
      <geometry><cylinder radius="0.025" length="0.06"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <joint name="joint6" type="revolute">
    <parent link="link5"/>
    <child link="link6"/>
    <origin xyz="0 0 0" rpy="-1.570796327 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-4.64258" upper="4.64258" effort="21.3" velocity="5.74"/>
  </joint>
  <link name="flange"/>
  <joint name="flange_mount" type="fixed">
    <parent link="link6"/>
    <child link="flange"/>
  </joint>
</robot>
