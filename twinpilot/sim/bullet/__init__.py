"""This package simulates a rover, a race car or a quadrotor in pybullet, among upright prisms."""

from twinpilot.sim.bullet.simulator import BulletSimulator

__all__ = ["BulletSimulator"]
