"""Everything that a plug-in imports. These names are public; where they are defined is not.

A protocol is met by having its methods, so none of them has to be inherited from. Of a class that
holds data, such as `Domain` or `Discrete`, the methods are not public, and the fields are
unless its docstring says otherwise.
"""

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
    Outcome,
    Quantities,
    Reading,
    SensorMonitor,
    Sensors,
    Shape,
    Timing,
    Wording,
)
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.runtime.guidance import GuidanceSource, Suggestion
from twinpilot.runtime.pilot import PilotPolicy, PolicyOutput
from twinpilot.runtime.settings import Settings
from twinpilot.runtime.types import (
    Action,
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
    Incident,
    MissionJudge,
    Simulator,
    Status,
    Taskmaster,
    Transition,
    Vehicle,
)
from twinpilot.vehicles.context import VehicleContext
from twinpilot.vehicles.drivetrain import Drivetrain, Motion
from twinpilot.vehicles.settings import VehicleSettings

__all__ = [  # noqa: RUF022
    # For any part.
    "Action", "Setpoint", "Readings", "Situation", "Mission", "Point", "State",
    "Settings", "InputError", "RunError",
    # What a domain must have,
    "Domain", "Discrete", "Continuous", "Sensors", "FeatureSet", "Computed", "Envelope", "Timing",
    # what it adds to declare, remember and doubt its readings, and to take an operator's words,
    "Reading", "Memory", "SensorMonitor", "Goals", "Missions", "Quantities",
    # and what it adds to be planned in, put to a language model, and drawn.
    "MotionModel", "Futures", "Outcome", "Course", "Step", "Wording", "Drawing", "Shape",
    # A planner or a proposer.
    "Planner", "PlannerContext", "Verifier", "Verdict", "Request", "Plan", "Watcher",
    "Proposer", "Prior", "IsStale", "StaleRequestError", "PilotPolicy", "PolicyOutput",
    # A guidance source.
    "GuidanceSource", "Suggestion",
    # A simulator, or a real vehicle.
    "Simulator", "Transition", "Taskmaster", "MissionJudge", "Orders",
    "Vehicle", "VehicleContext", "VehicleSettings", "Status", "Incident", "Armable",
    "Drivetrain", "Motion",
]  # fmt: skip
