"""The report: what it counts as an incident, and the page in a real browser."""

import html
import json
import math
import os
import random
import re
import shutil
import subprocess
import time
import weakref
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, takewhile
from pathlib import Path

import numpy as np
import pytest
from support import FASTER, KEEP, SLOWER, TESTS, at, events, readings

from twinpilot.cli.report import report as report_command
from twinpilot.config.building import build_domain
from twinpilot.config.loading import load_scenario
from twinpilot.records import report
from twinpilot.records.episodes import Latencies
from twinpilot.records.playback import Playback
from twinpilot.records.reader import Record
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.domain import Monitor
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.gate import Gate
from twinpilot.runtime.journal import (
    Ending,
    Entry,
    Injection,
    JournaledGate,
    Notice,
    Result,
    Scenery,
)
from twinpilot.runtime.settings import GateSettings
from twinpilot.runtime.types import (
    NO_EPISODE,
    Briefing,
    Command,
    Exchange,
    Fate,
    Mission,
    Phase,
    Plan,
    PlanChange,
    Proposal,
    Request,
    Reset,
    Source,
    State,
    Swap,
    Timer,
    Trigger,
)
from twinpilot.runtime.vehicle import Incident

HOSTILE = "</script><!--<img src=x onerror=\"document.title='owned'\"> $data {detail}"
CLEAR, TIGHT, DOOMED = (
    readings(),
    readings((15, 1, 20)),
    readings((6, 1, 0), (0, 0, 25), (0, 2, 25)),
)


class Drive:
    """A journal, written tick by tick through a real gate."""

    def __init__(self, domain, predictor=None, episode=0):
        self.entries, self.domain, self.episode, self.now_ns = [], domain, episode, 0
        self.gate = JournaledGate(Gate(domain, GateSettings(), predictor), self.entries.append)
        self.gate.handle(Reset(episode), 0)

    def tick(self, seen=CLEAR, action=KEEP, *, stamp_ns=None, fault="", after_s=0.0):
        """With nothing `seen`, no state comes."""
        if seen is not None:
            state = State(self.episode, stamp_ns or self.now_ns, seen, fault)
            self.gate.handle(state, self.now_ns)
            self.note("pilot", state)
            proposal = Proposal(
                self.episode, state.stamp_ns, action, Source.POLICY, Phase.NORMAL, 0.5
            )
            self.gate.handle(proposal, self.now_ns + at(after_s))
        self.now_ns += at(1)
        while self.gate.due_ns < self.now_ns:
            self.gate.handle(Timer(), self.gate.due_ns)

    def note(self, stream, *happenings):
        self.entries += [Entry(stream, 1, self.now_ns, each) for each in happenings]

    def frames(self):
        return Playback(self.domain, self.entries).episodes()[0]["frames"]

    def incidents(self):
        found = Playback(self.domain, self.entries).incidents()
        return [(each["kind"], each["t"], each["until"], each["count"]) for each in found]


def recorded(entries, folder, **settings):
    with closing(Outputs(Run(load_scenario("highway", settings)), folder)) as outputs:
        for entry in entries:
            outputs(entry)
    return Record(folder)


def parts_of(page):
    """The run's data, and then each episode's."""
    return [json.loads(each) for each in re.findall(r'application/json">(.*?)</script>', page)]


def episodes_in(page):
    episodes = parts_of(page)[1:]
    return [each | {"frames": list(accumulate(each["frames"], dict.__or__))} for each in episodes]


def found_by(script, page, chromium, folder, fragment=""):
    """What `script` puts in `found`, once a browser has run the page and then it."""
    watch = "<script>const found = {errors: []}; onerror = (e) => found.errors.push(e);</script>"
    tell = "<script>document.body.textContent = JSON.stringify(found);</script>"
    page = page.replace("<body>", f"<body>{watch}")
    (folder / "r.html").write_text(page.replace("</body>", f"<script>{script}</script>{tell}"))
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [chromium, "--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={folder / 'profile'}"]
    command += ["--dump-dom", (folder / "r.html").as_uri() + fragment]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    found = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.DOTALL)[1]))
    assert found.pop("errors") == []
    return found


def test_a_run_is_reported_command_by_command(tmp_path):
    record = Record(Path(shutil.copy(TESTS / "samples/v1/record.mcap", tmp_path)))
    with pytest.raises(InputError, match="would overwrite a record"):
        report_command(record.path, out=record.path)
    report_command(tmp_path)
    page, entries = record.path.with_suffix(".html").read_text(), list(record.entries())
    assert not re.search(r"https?://", page)
    frames, sent = episodes_in(page)[0]["frames"][:-1], events(entries, "gate", Command)[:-1]
    assert [frame["source"] for frame in frames] == [command.source for command in sent]
    assert [frame["risk"] for frame in frames] == pytest.approx([c.risk for c in sent], abs=1e-3)
    assert all(frame["latency"] >= 0 and "probability" not in frame for frame in frames)
    assert next(frame for frame in frames if frame["source"] == "plan")["route"]
    assert "compute time, median (ms)" in dict(parts_of(page)[0]["summary"])


def test_incidents_come_gravest_first_with_like_ticks_joined(domain):
    drive = Drive(domain)
    for seen in (TIGHT, CLEAR, CLEAR, TIGHT, TIGHT, TIGHT):
        drive.tick(seen, FASTER if seen is TIGHT else SLOWER)
    drive.note("planner", Notice("restart", "the planner died"))
    drive.note("pilot", *(PlanChange(0, 0, Fate.DROPPED, why) for why in ("replaced", "departed")))
    drive.tick(after_s=0.2)
    drive.tick(DOOMED)
    drive.note("vehicle", Ending(0, 0, False, True, DOOMED))
    assert drive.incidents() == [
        ("crash", 8, 8, 1),
        ("nothing safe", 7, 7, 1),
        ("missed deadline", 6, 6, 1),
        ("planner", 5, 5, 1),
        ("override", 3, 5, 3),
        ("override", 0, 0, 1),
        ("dropped plan", 6, 6, 1),
    ]


def test_a_notice_from_the_gate_is_one_incident(domain):
    def finding(delay_s, measured):
        monitor = Monitor(delay_s, measured)
        monitor.findings = ("the brakes are weak",)
        return monitor

    drive = Drive(replace(domain, monitor=finding))
    for _ in range(3):
        drive.tick()
    assert drive.incidents() == [("warning", 0, 0, 1)]
    assert "the brakes are weak" in str(Playback(domain, drive.entries).incidents())


def test_a_veto_is_an_incident_and_the_probability_is_plotted(domain):
    class Wary:
        def probabilities(self, situation, actions):
            return [0.75 if action == FASTER else 0.25 for action in actions]

    drive = Drive(domain, Wary())
    drive.tick(action=FASTER)
    assert drive.incidents() == [("veto", 0, 0, 1)]
    (frame,) = drive.frames()
    assert (frame["probability"], frame["risk"], frame["source"]) == (0.25, 0, "gate")
    assert "proposed 'faster'" in frame["why"]


def test_ticks_with_no_usable_state_keep_the_last_picture_and_the_gates_time(domain):
    drive = Drive(domain)
    drive.tick()
    drive.note("vehicle", Injection(0, "sensors", "off", True))
    drive.tick(None)
    drive.tick(None)
    drive.note("vehicle", Injection(0, "sensors", "off", False))
    drive.tick(readings((math.nan, 0, math.inf)))
    drive.tick(readings(x=200))
    drive.tick(readings(x=225), stamp_ns=at(2))  # a clock that is set back gives old stamps again
    drive.tick(readings(x=250), stamp_ns=at(3))
    frames = drive.frames()
    assert [frame["t"] for frame in frames] == [0, 1.15, 2.15, 3, 4, 5.15, 6]
    assert [frame["t"] for frame in frames if frame.get("held")] == [1.15, 2.15, 3, 5.15]
    assert [frame["view"][0] for frame in frames] == [150] * 4 + [250, 250, 300]
    assert [frame["uncertainty"] for frame in frames] == [0.5, None, None, None, 0.5, None, 0.5]
    assert "older stamps" in frames[-2]["why"]
    assert drive.incidents() == [
        ("backup", 1.15, 2.15, 2),
        ("backup", 3, 3, 1),
        ("backup", 5.15, 5.15, 1),
        ("injected fault", 1, 3, 1),
    ]


@pytest.mark.parametrize("pilot_lives", [True, False])
def test_ticks_after_the_gates_death_are_shown_whatever_the_other_clocks_say(domain, pilot_lives):
    drive = Drive(domain)
    drive.tick()
    for stamp_ns in map(at, range(4)):
        drive.now_ns = stamp_ns
        drive.note("pilot", *[State(0, stamp_ns, CLEAR)] * pilot_lives)
        drive.note("vehicle", Result(0, stamp_ns, 0.0, 20.0, commanded=stamp_ns == 0))
    ahead_ns = {"gate": 0, "pilot": at(500), "vehicle": at(-77)}
    drive.entries = [replace(e, now_ns=e.now_ns + ahead_ns[e.stream]) for e in drive.entries]
    shown = [(frame["t"], frame["source"]) for frame in drive.frames()]
    assert shown == [(0, "policy"), (1, "none"), (2, "none"), (3, "none")]
    assert drive.incidents() == [("missed deadline", 1, 3, 3)]


def test_what_happens_between_engagements_goes_with_the_right_one(domain):
    drive = Drive(domain)
    drive.note("vehicle", Incident("link_lost", "no heartbeat"))
    assert Playback(domain, drive.entries).incidents()[0]["episode"] is None
    drive.now_ns = at(10)
    drive.tick()
    drive.gate.handle(Reset(NO_EPISODE), drive.now_ns)
    drive.note("vehicle", ModeChange(Mode.TAKEN_OVER, Cause.TAKEOVER))
    drive.episode, drive.now_ns = 1, at(20)
    drive.gate.handle(Reset(1), drive.now_ns)
    drive.note("vehicle", ModeChange(Mode.SHADOW, Cause.SHADOW))
    drive.tick()
    story = Playback(domain, drive.entries)
    found = [(each["kind"], each["episode"], each["t"]) for each in story.incidents()]
    assert found == [("takeover", 0, 1), ("link", 0, -10), ("mode change", 1, 0)]
    assert [episode["shadow"] for episode in story.episodes()] == [False, True]


@pytest.mark.parametrize(("realtime", "expected_ms"), [(True, 20), (False, 6)])
def test_latency_is_by_the_gates_clock_in_real_time_and_else_by_the_log(
    domain, realtime, expected_ms
):
    drive, latencies = Drive(domain), Latencies(realtime=realtime)
    drive.tick(after_s=0.02)
    drive.tick(None)
    for position, entry in enumerate(drive.entries):
        latencies.note(entry, at(0.002 * position))
    frames = Playback(domain, drive.entries, latencies).episodes()[0]["frames"]
    assert [frame.get("latency") for frame in frames] == [expected_ms, None]


def test_a_plan_that_cannot_be_drawn_costs_only_its_line(domain, tmp_path):
    drive = Drive(domain)
    drive.note("pilot", Plan(0, 0, ((1.0, 2.0, 3.0),) * 5, True, True, True))
    drive.note("pilot", State(0, 0, CLEAR), PlanChange(0, 0, Fate.COMMITTED))
    drive.tick()
    page = report.render_report(recorded(drive.entries, tmp_path), domain, None)
    assert episodes_in(page)[0]["frames"][0]["shapes"]
    assert "could not be drawn" in parts_of(page)[0]["notices"][0]


def test_past_the_limit_one_file_is_cut_short_and_many_are_refused(domain, tmp_path, monkeypatch):
    drive, noise = Drive(domain), random.Random(0)
    drive.tick()
    drive.note("planner", *(Notice("warning", noise.randbytes(40_000).hex()) for _ in range(40)))
    monkeypatch.setattr(report, "MOST_ENTRIES", 6)
    page = report.render_report(recorded(drive.entries, tmp_path / "one"), domain, None)
    assert parts_of(page)[0]["notices"][0] == "Only the record's first 6 entries are shown."
    in_parts = recorded(drive.entries, tmp_path / "many", **{"record.part_mb": 0.5})
    with pytest.raises(InputError, match="parts hold 45 entries"):
        report.render_report(in_parts, domain, None)


@pytest.fixture(scope="module")
def browsed(domain, chromium, tmp_path_factory):
    """Episode 0 has hostile text wherever text can be. Episode 1 is long, and ends in a crash."""
    first, long = Drive(domain), Drive(domain, episode=1)
    asked = (Exchange(HOSTILE, HOSTILE, 0.25, HOSTILE),)
    first.tick(fault=HOSTILE)
    first.note("planner", Notice("warning", HOSTILE), Notice("restart", HOSTILE))
    first.note("operator", Briefing(0, 1, HOSTILE, Mission((HOSTILE,)), (), HOSTILE, asked))
    first.note("pilot", Swap(HOSTILE, "00"), Plan(0, 0, (), False, False, False, exchanges=asked))
    first.note("vehicle", Incident(HOSTILE, HOSTILE), Injection(0, HOSTILE, HOSTILE, True))
    first.note("vehicle", ModeChange(Mode.SHADOW, Cause.SHADOW, HOSTILE))
    first.tick()
    first.note("vehicle", Ending(0, 0, False, False, CLEAR, HOSTILE))
    for second in range(500):
        long.tick(fault="odd" * (second % 2))
    long.note("vehicle", Ending(1, 1, False, True, DOOMED))
    folder = tmp_path_factory.mktemp("runs")
    record = recorded(first.entries + long.entries, folder)
    record.header["name"] = HOSTILE
    script = """
      const moment = () => [episode.index, byId("clock").textContent, location.hash].join();
      const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
      const kinds = () => [...byId("incidents").querySelectorAll(".chip")].map((each) => each.textContent);
      found.opened = [moment(), document.querySelector("[aria-current]").hash];
      found.kinds = kinds();
      incidentLinks()[0].click();
      found.clicked = [moment(), byId("source").textContent];
      found.pressed = ["n", "n", "p", "ArrowRight"].map((key) => (press(key), moment()));
      for (let i = 0; i < 150; i++) press("n");
      found.paged = [moment(), byId("incident-pages").firstChild.data, byId("events").rows.length];
      press("+");
      found.span = span.length;
      for (const kind of ["link", "planner"]) byId("kinds").querySelector(`[value="${kind}"]`).click();
      found.filtered = kinds();
      location.hash = "#episode=0&t=1";
      window.onhashchange();
      found.texts = ["name", "notices", "incidents", "why", "events"].map((id) => byId(id).textContent);
      found.rest = [document.title, document.images.length, byId("shadow").textContent];
      found.colourless = data.kinds.filter((kind) => !COLOURS[kind]);
    """  # noqa: E501
    page = report.render_report(record, domain, None)
    return found_by(script, page, chromium, folder, "#episode=1&t=7")


def test_an_address_a_click_and_a_key_each_lead_to_an_incidents_moment(browsed):
    assert browsed["opened"] == ["1,7.00 s,#episode=1&t=7", "#episode=1&t=7"]
    assert browsed["clicked"] == ["1,500.00 s,#episode=1&t=500", "crash"]
    assert [each.split(",")[2] for each in browsed["pressed"]] == [
        "#episode=0&t=0",
        "#episode=1&t=1",
        "#episode=0&t=0",
        "#episode=0&t=1",
    ]


def test_long_lists_are_paged_and_filtered_and_the_timeline_zooms(browsed):
    assert browsed["kinds"] == ["crash"] + ["backup"] * 99
    assert browsed["paged"] == ["1,299.00 s,#episode=1&t=299", "101 to 200 of 257", 25]
    assert browsed["filtered"] == ["link", "planner"]
    assert browsed["span"] == pytest.approx(500 / 3)
    assert browsed["colourless"] == []


def test_text_stays_text_and_a_shadow_is_declared(browsed):
    assert all(HOSTILE in text for text in browsed["texts"])
    title, images, shadow = browsed["rest"]
    assert (title, images) == (f"{HOSTILE} · twinpilot report", 0)
    assert shadow.startswith("Shadow mode in 1 of 2 episodes")


def repeated(entries, times):
    """The same drive again and again, as one episode."""
    entries = list(takewhile(lambda entry: not isinstance(entry.event, Ending), entries))
    length_ns = entries[-1].now_ns + at(0.05)
    for lap in range(times):
        for entry in entries:
            event, later_ns = entry.event, lap * length_ns
            if hasattr(event, "stamp_ns"):
                event = replace(event, stamp_ns=event.stamp_ns + later_ns)
            if not isinstance(event, Reset | Scenery):
                yield replace(entry, now_ns=entry.now_ns + later_ns, event=event)


@pytest.mark.slow
def test_a_long_episode_with_thousands_of_incidents_stays_usable(chromium, tmp_path):
    """`pytest -m slow -s` shows the times."""
    faults = [{"part": "policy", "kind": "nan", "start": s, "duration": 0.1} for s in range(1, 20)]
    settings = {"sim.time_limit": 20, "planner.timeout": 120, "faults": faults}
    entries, run = [], Run(load_scenario("rover", settings), seed=1_000_000)
    run_in_process(run, entries.append)
    script = """
      found.ms = {load: performance.now()};
      const timed = (name, act) => {
        const began = performance.now();
        for (let i = 1; i <= 20; i++) {
          act(i);
          for (const id of ["world", "timeline"]) byId(id).getContext("2d").getImageData(0, 0, 1, 1);
        }
        found.ms[name] = (performance.now() - began) / 20;
      };
      timed("incident", () => stepIncident(17));
      timed("frame", (i) => seek(duration() / 2 + i / 20));
      timed("zoom", (i) => KEYS.get(i % 2 ? "+" : "-")());
      Object.assign(found, {frames: frames.length, incidents: listed.length, nodes: document.all.length});
    """  # noqa: E501
    for times in (10, 100):
        with closing(Outputs(run, tmp_path / str(times))) as outputs:
            for entry in repeated(entries, times):
                outputs(entry)
        began_s = time.process_time()
        page = report.render_report(Record(outputs.record), build_domain(run.scenario), None)
        took_s = time.process_time() - began_s
        found = found_by(script, page, chromium, tmp_path)
        print(f"{took_s:.1f} s of CPU, {len(page) / 1e6:.1f} MB, {found}")
        assert found["frames"] == times * len(events(entries, "vehicle", Result))
        assert found["incidents"] > 20 * times
        assert found["nodes"] < 1000


def test_a_report_lets_go_of_readings_as_it_reads(domain):
    images, held = [], []

    def entries():
        for tick in range(20):
            readings = {**domain.sensors.example(), "camera": np.zeros(8, np.uint8)}
            images.append(weakref.ref(readings["camera"]))
            request = Request(0, tick, readings, (), (), Trigger.REFRESH)
            yield Entry("gate", tick, tick * 10**9, State(0, tick, readings))
            yield Entry("pilot", tick, tick * 10**9, State(0, tick, readings))
            yield Entry("pilot", tick, tick * 10**9, request)
            held.append(sum(image() is not None for image in images))

    (episode,) = Playback(domain, entries()).episodes()
    assert (max(held), sum("shapes" in frame for frame in episode["frames"])) == (1, 20)
