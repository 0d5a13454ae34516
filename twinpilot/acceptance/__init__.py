"""The acceptance flights: the real `twinpilot run`, against a firmware's own simulator.

```text
simulator ── relay ── twinpilot run ── console
    │          │                          │
transmitter  world                     flights
```

The relay hides the true pose from twinpilot, and gives it the ranges of a world that exists
nowhere else. The flights see only what twinpilot prints, and where the vehicle truly goes.
"""
