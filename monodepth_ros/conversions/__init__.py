"""Conversions between ROS messages and NumPy arrays, without rclpy."""
