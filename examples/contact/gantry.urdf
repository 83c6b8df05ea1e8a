<?xml version="1.0"?>
<!-- Two slides that carry a round finger over a table. -->
<robot name="gantry">
  <link name="table"/>
  <link name="bridge">
    <inertial>
      <mass value="3.0"/>
      <inertia ixx="0.25" iyy="0.01" izz="0.25" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="finger">
    <inertial>
      <mass value="2.0"/>
      <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="x" type="prismatic">
    <parent link="table"/>
    <child link="bridge"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.6" upper="0.6" effort="60" velocity="1"/>
  </joint>
  <joint name="y" type="prismatic">
    <parent link="bridge"/>
    <child link="finger"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.6" upper="0.6" effort="60" velocity="1"/>
  </joint>
</robot>
