"""What passes between vehicle, pilot, gate and planner.

Two clocks appear, both in integer nanoseconds. `stamp_ns` is the vehicle's stamp on a state and
serves as that state's name. `now_ns` is the reader's own monotonic time, and every age and timeout
runs on it, so no two clocks ever have to agree.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
Readings = Mapping[str, FloatArray]
"""The sensors' arrays by name, in SI units and REP 103 frames."""

Action = tuple[float, ...]
"""What a policy chooses. A discrete action is its index, alone."""

Setpoint = tuple[float, ...]
"""An absolute target for the vehicle, harmless to repeat. Empty while no target is known."""

Step = tuple[float, ...]
"""One step of a plan. The domain's `Course` gives it its meaning."""

Point = tuple[float, ...]
"""A place: x, y, perhaps z, and then perhaps a yaw. Empty for none. A goal is the site's."""


NO_EPISODE = -1
LARGEST_STATE_BYTES = 32 << 20  # of all its readings; a 4K colour image has 25 MB
NUMERIC_KINDS = "biuf"  # what a reading may hold: NumPy's booleans, integers and floats
POSE_JUMPED = "the pose jumped"  # a fault, after which what was remembered is in the wrong place
RANGER_SILENT = "has fallen silent"
"""Ends a link's fault that names a ranger, while the vehicle's estimate is sound."""
MEASURED = "measured"  # the reading that holds what the gate's monitor found worse than declared
UNKNOWN_RISK = -1.0  # of a command that the envelope, or the predictor, did not check


def with_measured(readings: Readings, measured: tuple[float, ...]) -> Readings:
    return {**readings, MEASURED: np.array(measured)} if measured else readings


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


class Code(str, Enum):
    """A documented code that prints and compares as its plain text."""

    def __str__(self) -> str:
        return str(self.value)


class Source(Code):
    """The part that chose an action."""

    POLICY = "policy"
    GUIDANCE = "guidance"
    PLAN = "plan"
    SUBGOAL = "subgoal"
    MANOEUVRE = "manoeuvre"
    EXTERNAL = "external"
    GATE = "gate"
    BACKUP = "backup"


class Reason(Code):
    """Why the gate sent what it sent."""

    PASSED = "passed"
    UNCHECKED = "unchecked"
    UNSAFE = "unsafe"
    NOTHING_SAFE = "nothing_safe"
    PREDICTED_COLLISION = "predicted_collision"
    MISSION_LIMIT = "mission_limit"
    LIMITED = "limited"
    STOPPED = "stopped"
    IDLE = "idle"
    YIELDED = "yielded"
    INVALID_STATE = "invalid_state"
    INVALID_PROPOSAL = "invalid_proposal"
    STATE_TIMEOUT = "state_timeout"
    PROPOSAL_TIMEOUT = "proposal_timeout"
    ENVELOPE_ERROR = "envelope_error"
    SHUTDOWN = "shutdown"


REFUSALS = (Reason.UNSAFE, Reason.NOTHING_SAFE, Reason.PREDICTED_COLLISION)
"""The reasons that say that a proposal was dangerous."""


class Phase(Code):
    """Whether the policy needs help, which decides how much guidance weighs."""

    NORMAL = "normal"
    ABNORMAL = "abnormal"
    RECOVERY = "recovery"


class Trigger(Code):
    """Why the pilot asked for a plan."""

    UNCERTAINTY = "uncertainty"
    OVERRIDE = "override"
    NO_PROGRESS = "no_progress"
    REFRESH = "refresh"
    PREFERENCE = "preference"


class Fate(Code):
    """What became of a plan."""

    COMMITTED = "committed"
    GUIDING = "guiding"
    REJECTED = "rejected"
    DROPPED = "dropped"
    FINISHED = "finished"


class GoalFate(Code):
    """Why the pilot no longer heads for its goal. After `VISITED` it heads for the next."""

    VISITED = "place_visited"
    REACHED = "goal_reached"
    FORBIDDEN = "goal_forbidden"
    BLOCKED = "goal_blocked"
    UNREACHABLE = "goal_unreachable"
    SKILL_FAILED = "skill_failed"
    TIMED_OUT = "wait_timed_out"


@dataclass(frozen=True, slots=True)
class Mission:
    """An operator's instruction as checked data. To finish with `stop` is to land or park."""

    visit: tuple[str, ...] = ()
    avoid: tuple[str, ...] = ()
    max_speed_mps: float = math.inf
    lane: Literal["", "left", "middle", "right"] = ""
    finish: Literal["hold", "stop"] = "hold"
    within: tuple[str, ...] = ()
    max_height_m: float = math.inf
    min_height_m: float = 0.0

    def tightened(self, other: Mission) -> Mission:
        """Return this mission, held to the limits of `other` as well."""
        return replace(
            self,
            avoid=tuple(dict.fromkeys(self.avoid + other.avoid)),
            within=tuple(dict.fromkeys(self.within + other.within)),
            max_speed_mps=min(self.max_speed_mps, other.max_speed_mps),
            max_height_m=min(self.max_height_m, other.max_height_m),
            min_height_m=max(self.min_height_m, other.min_height_m),
        )


@dataclass(frozen=True, slots=True)
class Bound:
    """One of the domain's quantities is at most `value` or, unless `is_upper`, at least that."""

    quantity: str
    is_upper: bool
    value: float


@dataclass(frozen=True, slots=True)
class Preference:
    """A soft rule: keep to `bound`, `when` the other bounds all hold.

    `strength` is the most that the policy may be made to give up for it, in logits. The planner
    finds that by rollouts, in which it took the share `cost` of the speed.
    """

    bound: Bound
    when: tuple[Bound, ...] = ()
    strength: float = 0.0
    cost: float = 0.0


@dataclass(frozen=True, slots=True)
class Preferences:
    """All the preferences that are in force from now on."""

    episode: int
    rules: tuple[Preference, ...]


@dataclass(frozen=True, slots=True)
class Condition:
    """One of the user's events, or with `holds` false its absence."""

    event: str = ""
    holds: bool = True

    def __str__(self) -> str:
        return self.event if self.holds else f"not {self.event}"


@dataclass(frozen=True, slots=True)
class Interrupt:
    """A way out of a stage, which is taken as soon as its condition comes to hold."""

    condition: Condition
    stage: int


NO_STAGE = -1


@dataclass(frozen=True, slots=True)
class Stage:
    """One state of a mission's automaton, which belongs to step `number` of its program.

    go     head for `goal`, the place `name`, which counts as visited within `radius_m`
    leave  head for `goal` until `radius_m` from `origin`, the place last visited
    land   land or park at `goal`, or with none where the vehicle is
    wait   rest for `seconds`, or until `condition` holds
    do     rest until the skill `name` has answered, for at most `seconds`
    test   go on at once, to `next` if `condition` holds; a loop gets `seconds` to end
    end    rest for good

    `otherwise` follows a test that is false, a wait that runs out and a step that fails. Where
    there is none, the mission fails. `limits` are this stage's own, beside the mission's.
    """

    kind: Literal["go", "leave", "land", "wait", "do", "test", "end"]
    number: int = 0
    text: str = ""
    name: str = ""
    goal: Point = ()
    origin: Point = ()
    radius_m: float = math.inf
    seconds: float = math.inf
    condition: Condition = Condition()
    limits: Mission = Mission()
    policy: str = ""
    next: int = NO_STAGE
    otherwise: int = NO_STAGE
    interrupts: tuple[Interrupt, ...] = ()

    @property
    def events(self) -> set[str]:
        """The events that this stage heeds."""
        conditions = (self.condition, *(each.condition for each in self.interrupts))
        return {each.event for each in conditions if each.event}


@dataclass(frozen=True, slots=True)
class Automaton:
    """A verified program, in the strict syntax and as stages. It begins at the first stage.

    `serial` is that of the instruction that it came of. The handlers of the `inherited` conditions
    are those of the mission that it carries on, so one that has had its turn does not get another.
    """

    serial: int = 0
    program: str = ""
    stages: tuple[Stage, ...] = ()
    inherited: tuple[Condition, ...] = ()


class Situation(NamedTuple):
    """All that a decision may rest on: readings, setpoint and mission in force, and where to go.

    A policy's `goal` is the place to head for now, which may be a plan's subgoal.
    """

    readings: Readings
    setpoint: Setpoint
    goal: Point = ()
    mission: Mission | None = None


@dataclass(frozen=True, slots=True)
class Reset:
    """An episode begins, or with `NO_EPISODE` ends: all that was learned in it is void.

    The gate alone reads the rest. In `shadow` the vehicle does not get its commands, and `measured`
    is what it found out about the same vehicle in earlier episodes.
    """

    episode: int
    shadow: bool = False
    measured: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class State:
    """The sensors' readings at one stamp. A `fault` says why they are not to be driven on."""

    episode: int
    stamp_ns: int
    readings: Readings
    fault: str = ""


@dataclass(frozen=True, slots=True)
class Goal:
    """A place to head for, which replaces the goal before it."""

    episode: int
    position: Point


@dataclass(frozen=True, slots=True)
class GoalChange:
    """The pilot no longer heads for its goal, as of the state `stamp_ns`."""

    episode: int
    stamp_ns: int
    fate: GoalFate

    def __str__(self) -> str:
        return self.fate.replace("_", " ")


@dataclass(frozen=True, slots=True)
class Progress:
    """The automaton `serial` has entered a stage or, with a `failure`, cannot get past it.

    `cause` tells why the stage before did not end as planned, and `text` what this one is.
    """

    episode: int
    stamp_ns: int
    serial: int
    stage: int
    text: str
    cause: str = ""
    failure: str = ""

    def __str__(self) -> str:
        if self.failure:
            return f"{self.text} has failed: {self.failure}"
        return f"{self.text}, since {self.cause}" if self.cause else self.text


@dataclass(frozen=True, slots=True)
class SkillCall:
    """A stage asks for one of the user's skills. `serial` counts the pilot's calls."""

    episode: int
    serial: int
    skill: str


@dataclass(frozen=True, slots=True)
class SkillResult:
    """The answer to a call. `text` is shown to people, and is never read as an instruction."""

    episode: int
    serial: int
    success: bool
    text: str = ""


@dataclass(frozen=True, slots=True)
class Signal:
    """News of an event that the readings do not show."""

    episode: int
    event: str
    holds: bool


@dataclass(frozen=True, slots=True)
class Exchange:
    """One question to a language model, for the record. `outcome` is what came of the reply."""

    prompt: str
    reply: str
    latency_s: float = field(compare=False)
    outcome: str = ""


@dataclass(frozen=True, slots=True)
class Instruction:
    """An operator's words, with the mission in force and the state that they were said in.

    `skills` are those that can be done here, and `home` is where the vehicle set off. A `program`
    that is under way has got to `stage`. With a `failure` there, nobody spoke: a repair is wanted.
    """

    episode: int
    serial: int
    text: str
    standing: Mission
    readings: Readings
    skills: tuple[str, ...] = ()
    home: Point = ()
    program: str = ""
    stage: int = NO_STAGE
    failure: str = ""
    preferences: tuple[Preference, ...] = ()


@dataclass(frozen=True, slots=True)
class Briefing:
    """The answer to an instruction. With a `refusal`, `mission` is what was understood.

    `undone` tells the operator of a task in the words that the mission does not carry out.
    `understood` is the program in words. A refusal may offer `choices`, in the strict syntax. One
    that `continues` the program under way is void once that has moved on. If the words change the
    `preferences`, these are all that would then be in force.
    """

    episode: int
    serial: int
    text: str
    mission: Mission
    stops: tuple[Point, ...] = ()
    refusal: str = ""
    exchanges: tuple[Exchange, ...] = ()
    undone: str = ""
    automaton: Automaton = Automaton()
    understood: str = ""
    choices: tuple[str, ...] = ()
    continues: bool = False
    repairs: bool = False
    preferences: tuple[Preference, ...] | None = None

    @classmethod
    def of(
        cls, instruction: Instruction, mission: Mission | None = None, refusal: str = ""
    ) -> Briefing:
        names = instruction.episode, instruction.serial, instruction.text
        return cls(*names, mission or Mission(), refusal=refusal, repairs=bool(instruction.failure))


@dataclass(frozen=True)
class Reply:
    """Whether an instruction is now in force, and in words what was understood or why it is not."""

    accepted: bool
    text: str


@dataclass(frozen=True, slots=True)
class Orders:
    """A mission takes effect. If it has no steps, the vehicle goes on with what it was doing.

    `stops` are the goals that the `automaton` leads to if no event holds and nothing fails.
    """

    episode: int
    mission: Mission
    stops: tuple[Point, ...] = ()
    automaton: Automaton = Automaton()

    @property
    def has_steps(self) -> bool:
        return bool(self.stops or self.automaton.stages)


@dataclass(frozen=True, slots=True)
class Halt:
    """The operator said to stop. It holds until the next orders.

    The goals are kept for then, unless it `cancels` them.
    """

    episode: int
    cancels: bool = False


@dataclass(frozen=True, slots=True)
class Yield:
    """A person `begins` to drive for a moment, or has handed back. The episode goes on."""

    episode: int
    begins: bool


@dataclass(frozen=True, slots=True)
class Swap:
    """Another policy takes over, with a fresh state."""

    file: str
    sha256: str


@dataclass(frozen=True, slots=True)
class Overdue:
    """A slow policy's run is due by the state `stamp_ns`, which comes next, and has not ended."""

    episode: int
    stamp_ns: int


@dataclass(frozen=True, slots=True)
class Timer:
    """The gate's timer found an input overdue."""


@dataclass(frozen=True, slots=True)
class Shutdown:
    """The gate's process is about to leave."""


@dataclass(frozen=True, slots=True)
class Proposal:
    """The pilot's answer to a state. When it has none, `action` is empty and `fault` says why.

    On a mission, it was made in this `stage` of the automaton `serial`. The preferences in force
    are counted from 0: the state breaks those that are `broken`, and the action was changed for
    those that are `heeded`.
    """

    episode: int
    stamp_ns: int
    action: Action
    source: Source
    phase: Phase
    uncertainty: float
    fault: str = ""
    serial: int = 0
    stage: int = 0
    broken: tuple[int, ...] = ()
    heeded: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Command:
    """What the gate sent. `action` is the one that leads to `setpoint`. With none, nothing went.

    `risk` is the envelope's measure of harm, and `probability` the predictor's of a collision.
    `measured` is what the gate goes by in place of declared figures, and `notice` is news for the
    operator, which is given once.
    """

    episode: int
    stamp_ns: int
    setpoint: Setpoint
    action: Action
    source: Source
    reason: Reason
    risk: float = 0.0
    detail: str = ""
    probability: float = UNKNOWN_RISK
    measured: tuple[float, ...] = ()
    notice: str = ""

    @property
    def answers_a_fault(self) -> bool:
        """Whether it is the backup manoeuvre, and no operator asked for that."""
        return self.source is Source.BACKUP and self.reason is not Reason.STOPPED


@dataclass(frozen=True, slots=True)
class Request:
    """A call for a plan, with all that the planner needs: it keeps only a map and caches.

    `setpoint` was in force when the state came, and `lead` is the action already sent in answer to
    it, which the plan has to begin with. `policy` names the one in use, if a mission chose it.
    One with `preferences` asks for no plan, but for their strengths to be checked from here.
    """

    episode: int
    stamp_ns: int
    readings: Readings
    setpoint: Setpoint
    lead: Action
    trigger: Trigger
    goal: Point = ()
    mission: Mission = Mission()
    policy: str = ""
    preferences: tuple[Preference, ...] = ()

    @property
    def situation(self) -> Situation:
        mission = None if self.mission == Mission() else self.mission
        return Situation(self.readings, self.setpoint, self.goal, mission)


@dataclass(frozen=True, slots=True)
class Plan:
    """The planner's answer to the request made in the state that it names.

    Where safety is a bound on `risk`, a plan that is `least_risky` is over it, but the best there
    is.

    `hopeless`, `discarded`, `suggestions`, `strengths` and `exchanges` are internal.
    `hopeless` is a `GoalFate` if no plan can reach the goal. `discarded` is for the report: where
    each candidate that failed would have led, as x-y pairs. `suggestions` come from a guidance
    source that is too slow for the tick: an action and its confidence, for each tick from the
    request's on. `strengths` answer a request that has preferences, with one for each.
    """

    episode: int
    stamp_ns: int
    steps: tuple[Step, ...]
    safe: bool
    feasible: bool
    complete: bool
    # Not `KW_ONLY`, an annotation that the codec cannot evaluate on Python 3.10.
    confidence: float = field(default=1.0, kw_only=True)
    rollouts: int = field(default=0, kw_only=True)
    lm_queries: int = field(default=0, kw_only=True)
    hopeless: str = field(default="", kw_only=True)
    discarded: tuple[Step, ...] = field(default=(), kw_only=True)
    risk: float = field(default=0.0, kw_only=True)
    least_risky: bool = field(default=False, kw_only=True)
    suggestions: tuple[Step, ...] = field(default=(), kw_only=True)
    exchanges: tuple[Exchange, ...] = field(default=(), kw_only=True)
    strengths: tuple[float, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class PlanChange:
    """The plan that answered the state `stamp_ns` moved on in its life cycle."""

    episode: int
    stamp_ns: int
    fate: Fate
    reason: str = ""
