"""Everything that a plug-in imports. These names are public; where they are defined is not."""

from twinpilot.assembly.planning import PlannerContext
from twinpilot.planners.protocols import IsStale, Planner, Prior, Proposer, StaleRequestError
from twinpilot.planners.verifier import Verdict, Verifier
from twinpilot.runtime.actions import Continuous, Discrete
from twinpilot.runtime.domain import (
    Computed,
    Course,
    Domain,
    Drawing,
    Envelope,
    FeatureSet,
    Futures,
    MotionModel,
    Outcome,
    Sensors,
    Shape,
    Timing,
    Wording,
)
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import GuidanceSource, Suggestion
from twinpilot.runtime.settings import Settings
from twinpilot.runtime.types import Action, Plan, Readings, Request, Setpoint, Situation, Step
from twinpilot.runtime.vehicle import Simulator, Transition

__all__ = [
    "Action", "Computed", "Continuous", "Course", "Discrete", "Domain", "Drawing", "Envelope",
    "FeatureSet", "Futures", "GuidanceSource", "InputError", "IsStale", "MotionModel", "Outcome",
    "Plan", "Planner", "PlannerContext", "Prior", "Proposer", "Readings", "Request", "Sensors",
    "Setpoint", "Settings", "Shape", "Simulator", "Situation", "StaleRequestError", "Step",
    "Suggestion", "Timing", "Transition", "Verdict", "Verifier", "Wording",
]  # fmt: skip
