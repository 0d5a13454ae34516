"""All the parts joined, and the steps that flights are made of. Time passes only in `wait`."""

from __future__ import annotations

import math
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TextIO

from twinpilot.acceptance.frames import Sender, dialect
from twinpilot.acceptance.relay import Answer, Relay
from twinpilot.acceptance.results import Verdict
from twinpilot.acceptance.simulator import FULL, POLL_S, PX4, FlightMode, Simulator, Transmitter
from twinpilot.acceptance.world import OPEN_FIELD, Course, Rangers
from twinpilot.domains.navigation.settings import NavigationSettings
from twinpilot.processes.channel import LineReader
from twinpilot.processes.supervisor import python_command, wait_or_kill
from twinpilot.runtime.engagement import DRIVING, LATCHED_MODES, Mode
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import Point
from twinpilot.sim.bullet.world import World, wrapped

_MAIN = "from twinpilot.cli.main import main; main()"
_MODES = {str(mode): mode for mode in Mode}


class Console:
    """Runs a `twinpilot` command as a child process, types to it, and reads what it prints.

    `lines` are those since the last that was typed. `mode` is None until twinpilot is ready.
    """

    def __init__(self, arguments: Sequence[str], log: TextIO) -> None:
        self._log = log
        command, *rest = arguments
        self.process = subprocess.Popen(
            [*python_command(_MAIN, label=command), *rest],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,  # Ctrl-C comes to us alone, and we end it
        )
        assert self.process.stdout is not None
        self._reader = LineReader(self.process.stdout.fileno())
        self.lines: list[str] = []
        self.mode: Mode | None = None
        self.has_raised = False

    @property
    def ended(self) -> bool:
        return self._reader.closed

    def type(self, text: str) -> None:
        assert self.process.stdin is not None
        self.read()
        self.lines = []
        note(self._log, f"> {text}")
        with suppress(BrokenPipeError):  # it has ended, and its last lines say why
            self.process.stdin.write(f"{text}\n".encode())

    def read(self) -> None:
        for raw in self._reader.lines():
            line = raw.decode(errors="replace")
            self.lines.append(line)
            note(self._log, line)
            self.has_raised |= line.startswith("Traceback")
            self.mode = _MODES.get(line.partition(" ")[0].rstrip(".,"), self.mode)

    def said(self, *openings: str) -> str:
        """Return the first line that begins with any of these, or an empty string."""
        return next((each for each in self.lines if each.startswith(openings)), "")

    def close(self) -> None:
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            pipe.close()


def note(log: TextIO, text: str) -> None:
    """Write a line to the log, with the time that the telemetry log also uses."""
    print(f"{time.time():.2f} {text}", file=log, flush=True)


ANSWER_S, SHOWN_S = 2.0, 3.0  # for an answer, and for a heartbeat to show a change
PATIENCE_S, LANDING_S = 15.0, 40.0
SETTLED_MPS, TOP_SPEED_SHARE = 0.2, 0.9
HOME_M, FACING = 12.0, 0.4  # beyond which it turns back, and how nearly, in radians
ESTIMATE_SLACK_M = 0.3  # by which an arrival may truly miss, since twinpilot has only an estimate
FAR_GOAL = (40.0, 0.0)
CLIMBING_THROTTLE, CLIMBS_ON_M, TOUCHING_M = 750, 0.25, 0.05  # the second, once it is let go
BATTERY_RESET = 42651  # a command of ArduPilot's own
DRAINED_BY_PERCENT, DRAINS_IN_S = 5, 20.0  # PX4's battery, below the mark, and from full to empty
COMMANDING = (Mode.ENGAGING, *DRIVING)


class TrialError(Exception):
    """The trial has failed, for this reason. The next one can still be flown."""


class Rig:
    """Plays the pilot, the operator and the world.

    `ranger` is the lidar's component, and `interrupted` tells of Ctrl-C.
    """

    console: Console

    def __init__(
        self,
        simulator: Simulator,
        relay: Relay,
        domain: NavigationSettings,
        ranger: int,
        gate: GateSettings,
        log: TextIO,
        interrupted: Callable[[], bool],
    ) -> None:
        self.simulator, self.relay, self.domain, self.gate = simulator, relay, domain, gate
        self.firmware, self.transmitter = simulator.firmware, Transmitter(simulator)
        self._log, self._interrupted, self._leaving = log, interrupted, False
        senders = Sender(simulator.system, ranger), Sender(simulator.system, simulator.component)
        self._rangers = Rangers(domain, *senders)
        self._consoles: list[Console] = []
        self._ground_m, self._stamp_ms, self._offset = simulator.pose.z, 0, (0.0, 0.0)
        self.course = Course(OPEN_FIELD, simulator.pose, domain)
        self.lidar_works = self.rangers_work = True
        self._lowest_m = 0.0  # since the world was laid out

    @property
    def height_m(self) -> float:
        return self.simulator.pose.z - self._ground_m

    @property
    def arrives_within_m(self) -> float:
        return self.domain.goal_tolerance + ESTIMATE_SLACK_M

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Keep the link going for up to `seconds`, and return whether `until` came true."""
        deadline_s = time.monotonic() + seconds
        while not until():
            if time.monotonic() >= deadline_s:
                return False
            if self._interrupted() and not self._leaving:
                self._leaving = True  # from now on, waiting is for putting things back
                raise KeyboardInterrupt
            time.sleep(POLL_S)
            self._step()
        return True

    def expect(self, seconds: float, until: Callable[[], object], otherwise: str) -> None:
        if not self.wait(seconds, until):
            raise TrialError(self.with_last_words(otherwise))

    def with_last_words(self, failure: str) -> str:
        lines = self.console.lines if self._consoles else []
        return f"{failure}; twinpilot last said '{lines[-1]}'" if lines else failure

    def by_the_gap(self, what: str, failure: str) -> Verdict:
        """Judge a trial by its least gap. One under rates begins in the air, and has to stay so."""
        if (gap_m := self.course.least_gap_m) <= 0:
            failure = f"contact, {-gap_m:.2f} m deep"
        elif self.domain.rates and self._lowest_m < TOUCHING_M:
            failure = "it touched the ground"
        return Verdict(what, gap_m, failure)

    def note(self, text: str) -> None:
        note(self._log, f"# {text}")

    @contextmanager
    def running(self, arguments: Sequence[str]) -> Iterator[Console]:
        """Run a command. The link stays up while it ends, so that its last stop arrives."""
        linked = [*arguments, "--set", f"vehicle.url={self.relay.url}"]
        with closing(Console(linked, self._log)) as self.console:
            self._consoles = [self.console]
            try:
                yield self.console
            finally:
                self.relay.uplink = self.relay.downlink = True
                self.console.process.terminate()
                try:
                    self.wait(PATIENCE_S, lambda: self.console.ended)
                finally:
                    self._consoles = []
                    wait_or_kill(self.console.process)

    # What the world does.

    def read_parameters(self, *names: str) -> dict[str, float]:
        parameters = self.simulator.parameters
        for name in names:
            self.simulator.ask_parameter(name)
        lack = f"the simulator has no {' or '.join(names)}"
        self.expect(ANSWER_S, lambda: set(names) <= set(parameters), lack)
        return {name: parameters[name] for name in names}

    @contextmanager
    def changing(self, *names: str) -> Iterator[None]:
        """Put these parameters of the simulator back afterward."""
        before = self.read_parameters(*names)
        try:
            yield
        finally:
            for name, value in before.items():
                self.simulator.set_parameter(name, value)
            self.wait(ANSWER_S, lambda: before.items() <= self.simulator.parameters.items())

    def recharge(self) -> None:
        if self.firmware is not PX4:  # whose battery stays half full, and fills up on disarming
            self.simulator.command(BATTERY_RESET, 1, 100)

    def run_battery_down(self, percent: int) -> None:
        """Have the simulator's own battery drain past that charge within a few seconds."""
        if self.firmware is PX4:
            floor, duration = self.firmware.draining
            self.simulator.set_parameter(duration, DRAINS_IN_S)
            self.simulator.set_parameter(floor, percent - DRAINED_BY_PERCENT)
        else:
            self.simulator.command(BATTERY_RESET, 1, percent + 1)

    # What the pilot does.

    def switch_to(self, mode: FlightMode) -> None:
        """Select a mode, and return at the moment when the autopilot has accepted it."""
        self.note(f"the pilot selects {mode.name}")
        answers = self.relay.answers
        answers.clear()
        self.transmitter.switch_to(mode)
        accepted = Answer(dialect.MAV_CMD_DO_SET_MODE, dialect.MAV_RESULT_ACCEPTED, to_pilot=True)
        self.expect(ANSWER_S, lambda: accepted in answers, f"the pilot was refused {mode.name}")
        del answers[: answers.index(accepted)]

    def take_the_vehicle(self) -> None:
        """Have the pilot hold it still, with twinpilot in standby, whatever went before."""
        self.relay.uplink = self.relay.downlink = self.lidar_works = self.rangers_work = True
        self.transmitter.sticks = {}
        self.switch_to(holding := self.firmware.manual[0])
        self.expect(
            SHOWN_S, lambda: self.simulator.mode == holding.shown, f"it is not in {holding.name}"
        )
        if self._consoles and not self.wait(SHOWN_S, lambda: self.console.mode not in COMMANDING):
            self.console.type("disengage")
        self.wait(PATIENCE_S, lambda: self.simulator.pose.speed_mps < SETTLED_MPS)
        if self._consoles:
            self.clear()

    def take_off(self) -> None:
        """Have the pilot climb to a hover, in which a drone under rates has to be engaged."""
        self.transmitter.sticks = {"z": CLIMBING_THROTTLE}
        high_m = self.domain.cruise_height - CLIMBS_ON_M
        self.expect(PATIENCE_S, lambda: self.height_m > high_m, "the pilot could not take off")
        self.transmitter.sticks = {}
        self.wait(PATIENCE_S, lambda: self.simulator.pose.speed_mps < SETTLED_MPS)

    def land(self) -> None:
        """Have the pilot land and disarm the vehicle."""
        self.take_the_vehicle()
        if self.simulator.armed:
            self.put_down()
            self.expect(LANDING_S, lambda: not self.simulator.armed, "the pilot could not land it")
            self.take_the_vehicle()
        self._ground_m = self.simulator.pose.z

    def put_down(self) -> None:
        self.transmitter.sticks = {}
        self.transmitter.switch_to(self.firmware.land or self.firmware.manual[1])
        if not self.firmware.flies:
            self.transmitter.disarm()

    def turn_homeward(self) -> None:
        """Turn back if far out, since trials with no landing between would stray ever farther."""
        pose = self.simulator.pose
        home = math.atan2(-pose.y, -pose.x)
        aground = self.firmware.flies and self.height_m < self.domain.height_band[0]
        near = math.hypot(pose.x, pose.y) < HOME_M
        if aground or near or abs(off := wrapped(home - pose.yaw)) < math.pi / 2:
            return
        self.transmitter.sticks = {self.firmware.rudder: -FULL // 2 if off > 0 else FULL // 2}
        self.wait(PATIENCE_S, lambda: abs(wrapped(home - self.simulator.pose.yaw)) < FACING)
        self.transmitter.sticks = {}
        self.wait(1.0)

    # What the operator does.

    def clear(self) -> None:
        if self.console.mode in LATCHED_MODES:
            self.console.type("clear")
        self.expect(ANSWER_S, lambda: self.console.mode is Mode.STANDBY, "it is not in standby")

    def arm(self) -> None:
        for _ in range(round(PATIENCE_S / SHOWN_S)):
            self.console.type("arm")
            if self.wait(SHOWN_S, lambda: self.simulator.armed):
                return
        raise TrialError(self.with_last_words("it did not arm"))

    def begin_to_engage(self) -> None:
        """Ask to engage, and again after a refusal, as the operator would."""
        for _ in range(round(PATIENCE_S)):
            self.console.type("engage")
            if self.wait(1.0, lambda: self.console.said(Mode.ENGAGING)):
                return
        raise TrialError(self.with_last_words("it would not engage"))

    def engage(self) -> None:
        self.begin_to_engage()
        self.wait(PATIENCE_S, lambda: self.console.mode is not Mode.ENGAGING)
        self.expect(0, lambda: self.console.mode in DRIVING, "it did not engage")

    def prepare(self, world: World = OPEN_FIELD) -> None:
        """Have the vehicle armed, at rest, and at the start of a world."""
        self.lay_out(OPEN_FIELD)
        self.take_the_vehicle()
        self.recharge()
        if not self.simulator.armed:
            self.arm()
        if self.domain.rates and self.height_m < self.domain.height_band[0]:
            self.take_off()
        self.turn_homeward()
        self.lay_out(world)
        self.wait(0.3)  # or a scan of the last world could be the first of this one

    def lay_out(self, world: World) -> None:
        pose, estimate = self.simulator.pose, self.simulator.latest("LOCAL_POSITION_NED")
        self.course, self._lowest_m = Course(world, pose, self.domain), self.height_m
        self._offset = (estimate.y - pose.x, estimate.x - pose.y) if estimate else (0.0, 0.0)

    def estimated(self, place: Point) -> Point:
        """Return a place in the world as the estimator would have it."""
        x, y = self.course.place(*place[:2])
        return round(x + self._offset[0], 2), round(y + self._offset[1], 2), *place[2:]

    def head_for(self, goal: Point) -> None:
        self.console.type(f"goal {' '.join(map(str, self.estimated(goal)))}")

    def set_off(self, goal: Point, world: World = OPEN_FIELD) -> None:
        self.prepare(world)
        self.engage()
        self.head_for(goal)

    def cruise(self) -> None:
        """Set off across an open field, and come to top speed."""
        self.set_off(FAR_GOAL)
        least_mps = TOP_SPEED_SHARE * self.domain.max_speed
        self.expect(
            2 * PATIENCE_S,
            lambda: self.simulator.pose.speed_mps >= least_mps,
            "it never came to its top speed",
        )

    def arrive(self, goal: Point, seconds: float = 2 * PATIENCE_S) -> str:
        """Wait for the goal, and return the reason if the vehicle does not truly arrive."""
        self.wait(seconds, lambda: self.console.said("goal ") or self.console.mode not in DRIVING)
        if not self.console.said("goal reached"):
            return self.with_last_words(f"it ended {self.away_m(goal):.1f} m from the goal")
        if not self.is_at(goal):
            return f"it said 'goal reached' {self.away_m(goal):.2f} m from the goal"
        return ""

    def away_m(self, place: Point) -> float:
        return math.dist(self.simulator.pose[:2], self.course.place(*place[:2]))

    def is_at(self, place: Point) -> bool:
        return self.away_m(place) <= self.arrives_within_m

    def _step(self) -> None:
        before = self.simulator.pose
        self.relay.pump()
        self.transmitter.tick()
        for console in self._consoles:
            console.read()
        if (pose := self.simulator.pose) is before:
            return
        self.course.note(pose)
        self._lowest_m = min(self._lowest_m, self.height_m)
        self._stamp_ms = max(self.simulator.boot_ms, self._stamp_ms + 1)
        if self.lidar_works:
            self.relay.deliver(self._rangers.scan(self.course, pose, self._stamp_ms))
        if self.rangers_work:
            for frame in self._rangers.vertical(self.height_m, self._stamp_ms):
                self.relay.deliver(frame)
