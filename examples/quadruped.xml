<!-- A robot with four legs of two joints each. It has no sensors, so it senses its joints. -->
<mujoco model="quadruped">
  <option timestep="0.005"/>
  <default>
    <!-- Parts collide with the floor, and not with each other. -->
    <geom type="capsule" size="0.02" contype="0" conaffinity="1" rgba="0.9 0.6 0.2 1"/>
    <joint armature="0.02" damping="0.3"/>
    <position kp="6" inheritrange="1"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="1"/>
    <body name="torso" pos="0 0 0.19">
      <freejoint name="root"/>
      <geom type="sphere" size="0.08" density="500" rgba="0.3 0.5 0.8 1"/>
      <replicate count="4" euler="0 0 90" sep="-">
        <body name="thigh" pos="0.05 0.05 0">
          <joint name="hip" axis="0 0 1" range="-35 35"/>
          <geom fromto="0 0 0  0.09 0.09 0" conaffinity="0"/>
          <body name="foot" pos="0.09 0.09 0">
            <joint name="knee" axis="-1 1 0" range="-30 30"/>
            <geom fromto="0 0 0  0.07 0.07 -0.16"/>
          </body>
        </body>
      </replicate>
    </body>
  </worldbody>
  <actuator>
    <position name="hip" joint="hip"/>
    <position name="knee" joint="knee"/>
  </actuator>
</mujoco>
