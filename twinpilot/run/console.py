"""`twinpilot run` for a vehicle that needs no ROS: it passes typed lines on, and records."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
from collections.abc import Callable
from socket import socket

from twinpilot.config.building import build_domain, build_gate, build_pilot, python_command
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.missions.stop_words import abridged
from twinpilot.planners.process import LineReader
from twinpilot.run.channel import Channel, socket_pair
from twinpilot.run.episodes import Run
from twinpilot.run.link_child import RUN_VARIABLE
from twinpilot.run.realtime import catching_stop_signals, see_out
from twinpilot.runtime.errors import BAD_INPUT, AlreadyReportedError, RunError
from twinpilot.runtime.journal import Listener

WAIT_S = 0.1


class _Child:
    def __init__(self, name: str, run: Run, peer: socket) -> None:
        ours, theirs = socket_pair()
        descriptors = theirs.fileno(), peer.fileno()
        told = [run.scenario.model_dump(mode="json"), run.seed, *descriptors]
        owner = f"{name.title()}Process"
        program = f"from twinpilot.run.link_{name} import {owner}; {owner}.main()"
        with theirs, peer:
            self.process = subprocess.Popen(
                python_command(program, f"twinpilot-{name}"),
                env={**os.environ, RUN_VARIABLE: json.dumps(told)},
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C comes to us alone, and we end them in order
            )
        self.name, self.channel = name, Channel(ours.detach())

    def stop(self) -> None:
        if not self.channel.closed:  # or it is leaving already, with a status of its own
            self.process.terminate()
        see_out(self.process)


def run_directly(run: Run, listener: Listener, show: Callable[[str], None]) -> None:
    """Until a signal, or until pilot or gate has ended."""
    _preflight(run)
    gates_end, pilots_end = socket_pair()
    with catching_stop_signals() as stopping:
        children = [_Child("gate", run, gates_end), _Child("pilot", run, pilots_end)]
        channels = [child.channel for child in children]
        try:
            _attend(channels, listener, show, stopping)
        finally:
            ended = [child for child in children if child.channel.closed]
            for child in children:
                child.stop()
            for channel in channels:
                _pass_on(channel, listener, show)
                channel.close()
    if stopping():
        raise KeyboardInterrupt
    if (status := ended[0].process.returncode) == BAD_INPUT:
        raise AlreadyReportedError
    raise RunError(f"the {ended[0].name} ended early with status {status}")


def _preflight(run: Run) -> None:
    """Build everything once: a mistake gives one message, and no two processes compile alike."""
    domain = build_domain(run.scenario)
    build_vehicle(run.scenario, vehicle_context(run.scenario, domain))
    build_gate(run.scenario, domain)
    build_pilot(run.scenario, domain, run.seed)


def _attend(
    channels: list[Channel],
    listener: Listener,
    show: Callable[[str], None],
    stopping: Callable[[], bool],
) -> None:
    keyboard, gate = LineReader(0), channels[0]
    while not (stopping() or any(channel.closed for channel in channels)):
        select.select(
            [each.fileno() for each in channels] + [0] * (not keyboard.closed), [], [], WAIT_S
        )
        for line in [] if keyboard.closed else keyboard.lines():
            if text := line.decode(errors="replace").strip():
                gate.post(abridged(text))
        gate.flush()
        for channel in channels:
            _pass_on(channel, listener, show)


def _pass_on(channel: Channel, listener: Listener, show: Callable[[str], None]) -> None:
    for message in channel.receive():
        if isinstance(message, str):
            show(message)
        else:
            listener(message)
