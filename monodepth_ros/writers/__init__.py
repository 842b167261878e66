"""Writers of results: files per frame, or a ROS 2 bag."""
