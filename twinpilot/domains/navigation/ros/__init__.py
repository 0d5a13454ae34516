"""Navigation's ROS messages and RViz displays, which only a node imports."""
