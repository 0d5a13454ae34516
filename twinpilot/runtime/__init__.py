"""Pilot, gate and the types they share: pure logic, with time as an argument and no I/O."""
