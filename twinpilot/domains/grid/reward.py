"""The terms of the reward for crossing a lake in training."""

from twinpilot.runtime.training_world import OVERRIDE, RewardTerm

TERMS = (
    RewardTerm("goal", "reaching the goal", 0.0),
    RewardTerm("progress", "each step that shortens the way to the goal", 0.1),
    RewardTerm("step", "each step on the ice", -0.02),
    RewardTerm("fall", "falling into a hole", -1.0),
    RewardTerm(OVERRIDE, "each action that the gate has to change", -0.2),
)
