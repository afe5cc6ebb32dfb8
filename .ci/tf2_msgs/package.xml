<?xml version="1.0"?>
<package format="3">
  <name>tf2_msgs</name>
  <version>0.0.0</version>
  <description>A stand-in for the ROS check: the message of /tf</description>
  <maintainer email="maintainers@example.invalid">the ioc_imitation authors</maintainer>
  <license>MIT</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
