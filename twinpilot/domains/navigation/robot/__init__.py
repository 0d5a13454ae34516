"""From a real robot's sensors and goals to navigation's states, with no need of ROS itself."""
