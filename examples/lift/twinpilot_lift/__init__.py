"""A lift in a shaft: a domain, a vehicle, a planner and a guidance source for twinpilot."""
