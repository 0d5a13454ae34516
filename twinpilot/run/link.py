"""The two-process transport: each host in a process of its own, joined by a socket pair.

It drives a real vehicle that needs no ROS. A second channel from each process goes to the console,
which records their journals and passes on what the operator types.
"""

from __future__ import annotations

import math
import socket
import sys
from collections.abc import Callable
from contextlib import closing
from time import monotonic_ns, sleep
from typing import Protocol

from twinpilot.config.building import build_domain
from twinpilot.config.hosts import build_gate_host, build_pilot_host, start_planner
from twinpilot.config.scenario import Scenario
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.processes.channel import Channel, wait_for
from twinpilot.processes.realtime import start_keeping_time
from twinpilot.processes.streams import leaving_with_one_message
from twinpilot.processes.supervisor import catching_stop_signals, end_with_parent
from twinpilot.run.policy_loader import PolicyLoader
from twinpilot.runtime.engagement import BUTTONS, Cause, Mode
from twinpilot.runtime.gate_host import GatePorts
from twinpilot.runtime.geography import are_degrees
from twinpilot.runtime.journal import Notice
from twinpilot.runtime.messages import Message, Text
from twinpilot.runtime.pilot_host import PilotNews, PilotPorts
from twinpilot.runtime.types import Command, Reply, State

WORDS = (
    f"{', '.join(BUTTONS)}, arm, goal X Y [Z], a mission, confirm, policy FILE or status; "
    "Ctrl-C leaves"
)
TO_CONFIRM = "To start, type 'confirm'."
LAST_WORDS_S = 1.0


class _Process(Protocol):
    """One host, with what it alone owns. `tick_over` says that a command has just gone by."""

    poll_s: float
    tick_over: bool

    def from_peer(self, messages: list[Message]) -> None: ...

    def obey(self, text: str) -> str:
        """Carry out a line from the console, or give the reason why not."""

    def poll(self) -> None: ...

    def close(self) -> None: ...


class _GateProcess:
    """The gate's host, and the vehicle's link."""

    poll_s, tick_over = 0.002, False

    def __init__(self, scenario: Scenario, seed: int, console: Channel, pilot: Channel) -> None:
        self._console, self._pilot, domain = console, pilot, build_domain(scenario)
        self._vehicle = build_vehicle(scenario, vehicle_context(scenario, domain))
        ports = GatePorts(self._to_pilot, self._tell, console.post)
        self._host = build_gate_host(scenario, domain, self._vehicle, ports, TO_CONFIRM)
        self._greeted = False
        self._vehicle.open()

    def from_peer(self, messages: list[Message]) -> None:
        for message in messages:
            self._host.receive(message, monotonic_ns())

    def obey(self, text: str) -> str:
        host, now_ns = self._host, monotonic_ns()
        word, _, rest = text.lower().strip(" .!").partition(" ")
        if word == "goal" and not host.intake.call_in(text):
            return self._head_for(rest)
        if word in BUTTONS and not rest:
            return host.press(Cause(word), now_ns)
        if word == "arm" and not rest:
            return host.arm(now_ns)
        if word in ("confirm", "confirm_mission") and not rest:
            return host.confirm(now_ns)
        if word in ("status", "help", "quit", "exit") and not rest:
            self._tell(self._status())
            self._tell(f"Type {WORDS}")
        else:
            host.hear(text, now_ns)
        return ""

    def poll(self) -> None:
        self._host.poll(monotonic_ns())
        if not (self._greeted or self._host.pilot_objection(monotonic_ns())):
            self._greeted = True
            self._tell(f"standby. Type {WORDS}")
            self._tell(self._status())

    def close(self) -> None:
        while self._host.winds_down(monotonic_ns()):
            sleep(self.poll_s)
        self._host.close(monotonic_ns())
        self._vehicle.close()

    def _status(self) -> str:
        mode = self._host.mode
        if mode in (Mode.STANDBY, Mode.SHADOW) and (why := self._host.preflight(monotonic_ns())):
            return f"{mode}, and not ready: {why}"
        return str(mode)

    def _head_for(self, numbers: str) -> str:
        try:
            position = tuple(map(float, numbers.replace(",", " ").split()))
        except ValueError:
            position = ()
        if len(position) not in (2, 3) or not all(map(math.isfinite, position)):
            return "write it like 'goal 12 -3.5', in metres east and north"
        if are_degrees([position[:2]], outdoors=True):
            lat, lon = position[:2] if abs(position[0]) <= 90 else position[1::-1]
            go = f"go {abs(lat)}{'S' if lat < 0 else 'N'} {abs(lon)}{'W' if lon < 0 else 'E'}"
            return (
                f"a goal is in metres, and these look like degrees; type '{go}' if that is their "
                "order, or round metres to centimetres"
            )
        return self._host.head_for(position, monotonic_ns())

    def _to_pilot(self, message: Message) -> None:
        self._pilot.send(message)
        self.tick_over |= isinstance(message, Command)

    def _tell(self, news: object) -> None:
        self._console.post(Text(news.text if isinstance(news, Reply) else str(news)))


class _PilotProcess:
    """The pilot's host, and the planner's process."""

    poll_s, tick_over = 0.01, False

    def __init__(self, scenario: Scenario, seed: int, console: Channel, gate: Channel) -> None:
        self._console = console
        ports = PilotPorts(gate.send, self._to_planner, self._tell, console.post)
        self._host = build_pilot_host(scenario, build_domain(scenario), seed, ports)
        self._loader = PolicyLoader(scenario, self._host)
        self._planner = start_planner(scenario, self._from_planner)

    def from_peer(self, messages: list[Message]) -> None:
        states = [each for each in messages if isinstance(each, State)]
        for message in messages:
            # A pilot that has fallen behind would stay behind, were it to answer old states.
            if not isinstance(message, State) or message is states[-1] or message.fault:
                self._host.from_gate(message, monotonic_ns())
                self.tick_over = isinstance(message, Command)

    def obey(self, text: str) -> str:
        return self._loader.load(text)

    def poll(self) -> None:
        for answer in self._planner.receive():
            self._from_planner(answer)
        if reply := self._loader.poll(monotonic_ns()):
            self._tell(reply)
        self._host.poll(monotonic_ns())

    def close(self) -> None:
        self._planner.close()

    def _to_planner(self, message: Message) -> bool:
        self._planner.send(message)
        return True

    def _from_planner(self, message: Message) -> None:
        self._host.from_planner(message, monotonic_ns())

    def _tell(self, news: PilotNews | Reply) -> None:
        text = news.text if isinstance(news, Notice | Reply) else str(news)
        self._console.post(Text(text))


def main(name: str) -> None:
    """Be the `gate` or the `pilot`.

    The arguments are the seed and the two channels' descriptors, and the input is the scenario.
    """
    end_with_parent()
    seed, *descriptors = map(int, sys.argv[2:])
    console, peer = (Channel(socket.socket(fileno=each)) for each in descriptors)
    build: Callable[..., _Process] = _GateProcess if name == "gate" else _PilotProcess
    with leaving_with_one_message():
        scenario = Scenario.model_validate_json(sys.stdin.buffer.read())
        try:
            with closing(build(scenario, seed, console, peer)) as process:
                _serve(name, process, console, peer)
        finally:
            console.drain(LAST_WORDS_S)


def _serve(name: str, process: _Process, console: Channel, peer: Channel) -> None:
    """Run until a signal, or until the console has gone and nobody could stop the vehicle."""
    collector = start_keeping_time(name, lambda text: console.post(Text(f"{name}: {text}")))
    with catching_stop_signals() as stopping:
        while not (stopping() or console.closed):
            wait_for([peer, console], process.poll_s)
            process.from_peer(peer.receive())
            for line in console.receive():
                if not isinstance(line, Text):
                    process.from_peer([line])
                    if name == "gate":  # it is damaged, and may have been a call to stop
                        process.obey("halt")
                elif refusal := process.obey(line.text):
                    console.post(Text(f"Refused: {refusal}."))
            process.poll()
            peer.flush()
            console.flush()
            collector.rest(tick_over=process.tick_over)
            process.tick_over = False
