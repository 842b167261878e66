"""Products of a depth image: point cloud, laser scan, region ranking and preview."""
