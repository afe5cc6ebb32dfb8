<?xml version="1.0"?>
<!-- The 2-link arm of "Triangle Inequality for Inverse Optimal Control", Table 4. It lies in a
     horizontal plane, so gravity does no work. The paper gives no limits: these are wide enough
     never to act on its expert. -->
<robot name="two_link">
  <link name="base">
    <visual>
      <origin xyz="0 0 -0.15"/>
      <geometry><cylinder radius="0.16" length="0.2"/></geometry>
    </visual>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="base"/>
    <child link="upper_arm"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" velocity="30" effort="500"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.5 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.001" iyy="0.0833333333333333" izz="0.0833333333333333" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.5 0 0"/>
      <geometry><box size="1 0.12 0.1"/></geometry>
    </visual>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="1 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" velocity="30" effort="500"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="1 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.001" iyy="0.333333333333333" izz="0.333333333333333" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="1 0 0"/>
      <geometry><box size="2 0.1 0.08"/></geometry>
    </visual>
    <visual>
      <geometry><cylinder radius="0.1" length="0.14"/></geometry>
    </visual>
  </link>
  <joint name="wrist" type="fixed">
    <parent link="forearm"/>
    <child link="hand"/>
    <origin xyz="2 0 0"/>
  </joint>
  <link name="hand">
    <visual>
      <geometry><sphere radius="0.09"/></geometry>
    </visual>
  </link>
</robot>
