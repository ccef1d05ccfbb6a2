"""A MuJoCo model that is small enough to compile in seconds."""

LEG = """\
<mujoco>
  <option timestep="0.005"/>
  <default><geom type="capsule" size="0.04" contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1" contype="1"/>
    <body name="torso" pos="0 0 0.36">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="pitch" axis="0 1 0" damping="0.1"/>
      <geom fromto="-0.2 0 0  0.2 0 0"/>
      <body name="foot">
        <joint name="hip" axis="0 1 0" range="-40 40" damping="0.2" armature="0.01"/>
        <geom type="sphere" pos="0 0 -0.3" conaffinity="1"/>
        <site name="sole" pos="0 0 -0.3" size="0.05"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="swing" joint="hip" gear="2" ctrlrange="-1 2"/></actuator>
</mujoco>
"""


def model_in(folder, *replacements, extra=""):
    text = LEG.replace("</mujoco>", f"{extra}</mujoco>")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (path := folder / "leg.xml").write_text(text)
    return path
