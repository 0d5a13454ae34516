"""Everything that a plug-in imports. These names are public; where they are defined is not."""

from twinpilot.guidance.slow import Outlook, SlowGuidanceSource
from twinpilot.planners.briefing import Pathfinder
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.protocols import (
    IsStale,
    Planner,
    Prior,
    Proposer,
    StaleRequestError,
    Watcher,
)
from twinpilot.planners.verifier import Verdict, Verifier
from twinpilot.runtime.actions import Continuous, Discrete
from twinpilot.runtime.domain import (
    Chart,
    Computed,
    Course,
    Domain,
    Drawing,
    Envelope,
    FeatureSet,
    Futures,
    Goals,
    Memory,
    Missions,
    MotionModel,
    Moves,
    Outcome,
    Quantities,
    Sensors,
    Shape,
    Timing,
    Watch,
    Wording,
)
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import GuidanceSource, Suggestion
from twinpilot.runtime.settings import Settings
from twinpilot.runtime.types import (
    Action,
    Instruction,
    Mission,
    Orders,
    Plan,
    Point,
    Readings,
    Request,
    Setpoint,
    Situation,
    State,
    Step,
)
from twinpilot.runtime.vehicle import (
    Armable,
    Examinable,
    Finding,
    Incident,
    Simulator,
    Status,
    Taskmaster,
    Transition,
    Umpire,
    Vehicle,
)
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Motion
from twinpilot.vehicles.settings import VehicleSettings

__all__ = [
    "Action", "Armable", "Chart", "Computed", "Continuous", "Course", "Discrete", "Domain",
    "Drawing", "Envelope", "Examinable", "FeatureSet", "Finding", "Futures", "Goals",
    "GuidanceSource", "Incident", "InputError", "Instruction", "IsStale", "Memory", "Mission",
    "Missions", "Motion", "MotionModel", "Moves", "Orders", "Outcome", "Outlook", "Pathfinder",
    "Plan", "Planner", "PlannerContext", "Point", "Prior", "Proposer", "Quantities", "Readings",
    "Request", "Sensors", "Setpoint", "Settings", "Shape", "Simulator", "Situation",
    "SlowGuidanceSource", "StaleRequestError", "State", "Status", "Step", "Suggestion",
    "Taskmaster", "Timing", "Transition", "Umpire", "Vehicle", "VehicleContext", "VehicleSettings",
    "Verdict", "Verifier", "Watch", "Watcher", "Wording",
]  # fmt: skip
