"""Real vehicles: what they sense, and how a setpoint reaches them. Nothing here imports ROS."""
