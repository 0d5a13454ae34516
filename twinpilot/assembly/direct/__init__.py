"""A real vehicle with no ROS: gate and pilot in a process each, and a console that records."""
