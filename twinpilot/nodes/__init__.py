"""The ROS 2 transport: thin rclpy nodes that carry the two hosts' messages."""
