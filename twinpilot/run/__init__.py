"""Ways to run the hosts without ROS: in one process, over a two-process link, or from a record."""
