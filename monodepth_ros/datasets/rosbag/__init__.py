"""A reader for ROS 2 and ROS 1 bags that needs no ROS installation."""
