"""pybullet as a vehicle: a rover, a race car or a quadrotor in a world of upright prisms."""

from twinpilot.sim.bullet.simulator import BulletSimulator

__all__ = ["BulletSimulator"]
