"""A lift in a shaft: a domain with missions, two vehicles, a planner and a guidance source."""
