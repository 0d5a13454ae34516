"""The ROS 2 shell: thin rclpy nodes round the same objects that the in-process loop runs."""
