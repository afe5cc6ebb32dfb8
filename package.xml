<?xml version="1.0"?>
<package format="3">
  <name>ioc_imitation</name>
  <version>0.1.0</version>
  <description>Learn the cost behind a robot's demonstrations, and imitate it on the true dynamics</description>
  <!-- The format requires an address, and the project has none. -->
  <maintainer email="maintainers@example.invalid">the ioc_imitation authors</maintainer>
  <license file="LICENSE">MIT</license>

  <!-- The numerical libraries come from PyPI; setup.py lists them. -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>control_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
