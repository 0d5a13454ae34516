"""The navigation domain's messages: its sensors, goals and commands, and what RViz shows."""
