<!-- The gantry and a box, for MuJoCo. The masses and frictions are not the URDF's or the planner's. -->
<mujoco>
  <option timestep="0.001" cone="elliptic" integrator="implicitfast"/>
  <default>
    <geom solref="0.005 1"/>
  </default>
  <worldbody>
    <geom type="plane" size="1 1 0.1" friction="0.4"/>
    <body name="bridge" pos="0 0 0.01">
      <joint name="x" type="slide" axis="1 0 0" damping="4" frictionloss="1"/>
      <inertial pos="0 0 0" mass="3.6" diaginertia="0.25 0.01 0.25"/>
      <body name="finger">
        <joint name="y" type="slide" axis="0 1 0" damping="3" frictionloss="0.7"/>
        <geom type="sphere" size="0.01" pos="0 0 0.002" mass="1.7" friction="0.35" priority="1"/>
      </body>
    </body>
    <body name="box" pos="0 0 0.015">
      <freejoint/>
      <geom type="box" size="0.05 0.05 0.015" mass="0.3" friction="0.4"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" ctrlrange="-60 60"/>
    <motor joint="y" ctrlrange="-60 60"/>
  </actuator>
</mujoco>
