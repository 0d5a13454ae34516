"""`twinpilot run` over the two-process link: it starts both, passes typed lines on, and records."""

from __future__ import annotations

import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from twinpilot.config.hosts import preflight
from twinpilot.missions.stop_words import abridged
from twinpilot.processes.channel import Channel, LineReader, wait_for
from twinpilot.processes.supervisor import (
    Child,
    Process,
    Supervisor,
    catching_stop_signals,
    start_child,
)
from twinpilot.run.episodes import Run
from twinpilot.runtime.errors import RunError
from twinpilot.runtime.journal import Entry, Listener
from twinpilot.runtime.messages import Damage, Text

WAIT_S = 0.1


def run_on_link(run: Run, listener: Listener, show: Callable[[str], None]) -> None:
    """Drive a real vehicle until a signal comes, or until pilot or gate has ended."""
    preflight(run.scenario, run.seed)
    channels: dict[str, Channel] = {}

    def pass_on() -> None:
        for message in (each for channel in channels.values() for each in channel.receive()):
            if isinstance(message, Entry):
                listener(message)
            elif isinstance(message, Text | Damage):
                show(message.text)

    # The gate comes first, so that it is ended first and stops the vehicle.
    children = [
        Child(name, partial(_start, name, run, peer, channels), "end_run")
        for name, peer in zip(("gate", "pilot"), socket.socketpair(), strict=True)
    ]
    with catching_stop_signals() as stopping:
        supervisor, keyboard = Supervisor(children), LineReader(0)
        try:
            while not (stopping() or supervisor.over):
                wait_for([keyboard, *channels.values()], WAIT_S)
                _pass_typed_lines(keyboard, channels)
                pass_on()
                supervisor.check()
        finally:
            supervisor.stop(meanwhile=pass_on)
            pass_on()
            for channel in channels.values():
                channel.close()
    if stopping():
        raise KeyboardInterrupt
    supervisor.raise_failures()
    raise RunError("the gate or the pilot was told to end")


def _start(name: str, run: Run, peer: socket.socket, channels: dict[str, Channel]) -> Process:
    ours, theirs = socket.socketpair()
    channels[name] = Channel(ours)
    descriptors = theirs.fileno(), peer.fileno()
    with theirs, peer:
        process = start_child(
            f"from twinpilot.run.link import main; main({name!r})",
            f"twinpilot-{name}",
            [str(each) for each in (run.seed, *descriptors)],
            stdin=subprocess.PIPE,
            stdout=sys.__stderr__,
            pass_fds=descriptors,
        )
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(run.scenario.model_dump_json().encode())
    return process


def file_to_swap_in(line: str) -> str:
    """Give the file that a line names as the next policy, or nothing if it may be other words.

    All else goes to the gate, which has to hear "policy is wrong, stop using new.onnx".
    """
    word, _, name = line.partition(" ")
    name = name.strip()
    names_a_file = os.path.isfile(os.path.expanduser(name)) or re.fullmatch(r"\S+\.onnx", name)
    return name if word.lower() == "policy" and names_a_file else ""


def _pass_typed_lines(keyboard: LineReader, channels: dict[str, Channel]) -> None:
    for line in [] if keyboard.closed else keyboard.lines():
        text = line.decode(errors="replace").strip()
        if file := file_to_swap_in(text):
            channels["pilot"].post(Text(file))
        elif text:
            channels["gate"].post(Text(abridged(text)))
    for channel in channels.values():
        channel.flush()
