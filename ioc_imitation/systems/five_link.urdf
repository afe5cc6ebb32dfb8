<?xml version="1.0"?>
<!-- A table-top arm of five joints with a parallel gripper. With all joints at 0 it points straight up. -->
<robot name="five_link">
  <link name="base">
    <visual>
      <origin xyz="0 0 0.03" rpy="0 0 0"/>
      <geometry><cylinder radius="0.075" length="0.06"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.03" rpy="0 0 0"/>
      <geometry><cylinder radius="0.075" length="0.06"/></geometry>
    </collision>
  </link>
  <joint name="pan" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.06"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="2.5" effort="40"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.05"/>
      <mass value="1"/>
      <inertia ixx="0.002" iyy="0.002" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.05"/>
      <geometry><box size="0.08 0.08 0.1"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><box size="0.08 0.08 0.1"/></geometry>
    </collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.6" upper="1.9" velocity="2.5" effort="40"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.18"/>
      <mass value="1"/>
      <inertia ixx="0.011" iyy="0.011" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.18"/>
      <geometry><box size="0.05 0.06 0.36"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.18"/>
      <geometry><box size="0.05 0.06 0.36"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.045" length="0.1"/></geometry>
    </visual>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.36"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.7" upper="2.7" velocity="2.5" effort="25"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.17"/>
      <mass value="0.6"/>
      <inertia ixx="0.006" iyy="0.006" izz="0.0002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.17"/>
      <geometry><box size="0.04 0.045 0.34"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.17"/>
      <geometry><box size="0.04 0.045 0.34"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.038" length="0.08"/></geometry>
    </visual>
  </link>
  <joint name="wrist_pitch" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.34"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" velocity="3" effort="10"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="0.2"/>
      <inertia ixx="0.0002" iyy="0.0002" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.04"/>
      <geometry><box size="0.04 0.04 0.08"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.04"/>
      <geometry><box size="0.04 0.04 0.08"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0" rpy="1.5708 0 0"/>
      <geometry><cylinder radius="0.03" length="0.06"/></geometry>
    </visual>
  </link>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/>
    <child link="palm"/>
    <origin xyz="0 0 0.08"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" velocity="3" effort="5"/>
  </joint>
  <link name="palm">
    <inertial>
      <origin xyz="0 0 0.015"/>
      <mass value="0.25"/>
      <inertia ixx="0.0003" iyy="0.0001" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.015"/>
      <geometry><box size="0.04 0.11 0.03"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0 0.015"/>
      <geometry><box size="0.04 0.11 0.03"/></geometry>
    </collision>
  </link>
  <joint name="finger" type="prismatic">
    <parent link="palm"/>
    <child link="left_finger"/>
    <origin xyz="0 0 0.03"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" velocity="0.15" effort="30"/>
  </joint>
  <link name="left_finger">
    <inertial>
      <origin xyz="0 0.005 0.04"/>
      <mass value="0.03"/>
      <inertia ixx="2e-5" iyy="2e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0.005 0.04"/>
      <geometry><box size="0.02 0.01 0.08"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 0.005 0.04"/>
      <geometry><box size="0.02 0.01 0.08"/></geometry>
    </collision>
  </link>
  <joint name="other_finger" type="prismatic">
    <parent link="palm"/>
    <child link="right_finger"/>
    <origin xyz="0 0 0.03"/>
    <axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.04" velocity="0.15" effort="30"/>
    <mimic joint="finger"/>
  </joint>
  <link name="right_finger">
    <inertial>
      <origin xyz="0 -0.005 0.04"/>
      <mass value="0.03"/>
      <inertia ixx="2e-5" iyy="2e-5" izz="2e-6" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.005 0.04"/>
      <geometry><box size="0.02 0.01 0.08"/></geometry>
    </visual>
    <collision>
      <origin xyz="0 -0.005 0.04"/>
      <geometry><box size="0.02 0.01 0.08"/></geometry>
    </collision>
  </link>
  <joint name="tcp_joint" type="fixed">
    <parent link="palm"/>
    <child link="tcp"/>
    <origin xyz="0 0 0.1"/>
  </joint>
  <link name="tcp"/>
</robot>
