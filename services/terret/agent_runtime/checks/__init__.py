"""A workspace's own check command, such as its tests."""
