"""States from ROS messages, live or from a bag. A message is anything with the right fields."""
