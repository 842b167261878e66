"""Trajectories, extrinsics and time synchronization of other sensors, without rclpy."""
