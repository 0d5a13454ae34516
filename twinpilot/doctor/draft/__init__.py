"""Drafts a first scenario from what a ROS robot publishes, for `twinpilot init`."""
