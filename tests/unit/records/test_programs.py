"""The record of a program: its summary, its parts, its replay, its report and its animation."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support import at, events, flags
from unit.records.test_animation import has, pictures
from unit.records.test_report import HOSTILE, found_by
from unit.run.test_replay import asked, is_exact, stored

from twinpilot.config.building import build_domain, build_simulator
from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.records import animation
from twinpilot.records.encoding import encode
from twinpilot.records.following import Follower
from twinpilot.records.playback import Playback
from twinpilot.records.reader import Record, is_loss
from twinpilot.records.report import render_report
from twinpilot.records.settings import RecordSettings
from twinpilot.records.summary import Tally
from twinpilot.records.writer import Rotation
from twinpilot.run.episodes import Episode, Run, begin, tick
from twinpilot.run.loop import Loop
from twinpilot.runtime.journal import Entry, Journal, Photo
from twinpilot.runtime.types import (
    Automaton,
    Goal,
    Halt,
    Mission,
    Orders,
    Progress,
    Request,
    Reset,
    Signal,
    SkillResult,
    Stage,
    State,
)
from twinpilot.sim.bullet import camera

SITE = {
    "sim.world": "empty",
    "domain.places": {"mast": [2, 0], "dock": [4, 1], "crane": [4, -4]},
    "domain.areas.yard.box": [[-1.5, -6], [8, 6]],
    "mission.model": None,
    "mission.events": {"open": {}, "wet": {}},
}
PROGRAM = (
    "wait for open; go mast avoiding crane; do photo; do probe; go dock using v1.2; "
    "do jam; do photo; stay in yard"
)


@pytest.fixture(scope="module")
def driven(tmp_path_factory):
    """Drive the program, and slow it down on the way. `probe` notes each call in a file."""
    folder, entries = tmp_path_factory.mktemp("site"), []
    calls, policy = folder / "calls", shutil.copy(SHIPPED / "rover.onnx", folder / "other.onnx")
    (folder / "probe.py").write_text(
        f"def probe():\n    open({str(calls)!r}, 'a').write('x')\n    return {HOSTILE!r}\n"
    )
    skills = {
        "probe": {"function": f"{folder}/probe.py:probe", "timeout": 60},
        "jam": {"simulated": "hang", "timeout": 0.2},
    }
    own = {"mission.skills": skills, "mission.policies": {"v1.2": {"file": str(policy)}}}
    scenario = load_scenario("rover", SITE | own)
    domain = build_domain(scenario)
    with (
        closing(build_simulator(scenario, domain)) as simulator,
        closing(Loop(scenario, listener=entries.append)) as loop,
    ):
        episode = Episode(simulator, Journal("vehicle", entries.append), 0, 0, None, ["photo"])
        begin(episode, loop, PROGRAM)
        for _ in range(5):
            tick(episode, loop)
        loop.gate.signal("open", True)
        loop.gate.signal("wet", True)
        tick(episode, loop)
        assert loop.say("max 1.5 m/s", episode.readings).accepted
        while not episode.done:
            tick(episode, loop)
    return Run(scenario), entries, domain, folder


def test_the_summary_counts_repairs_skills_and_photos_apart(driven):
    tally = Tally()
    for entry in driven[1]:
        tally(entry)
    summary = tally.summary()
    keys = "missions_accepted missions_refused repairs skills_done skills_failed photos"
    assert [summary[key] for key in keys.split()] == [2, 0, 1, 3, 2, 2]
    assert ("1.5 m/s" in summary["mission"], "failed" in summary["mission"]) == (True, False)


def test_it_replays_exactly_with_its_policy_moved_and_calls_no_skill(driven, tmp_path):
    run, entries, _, folder = driven
    record = stored(tmp_path, run, entries)
    assert "v1.2" in {each.policy for each in events(entries, "pilot", Request)}
    (folder / "other.onnx").rename(tmp_path / "renamed.onnx")
    try:
        assert is_exact(record, entries)
        unchanged = asked(record, {"gate.enabled": True})
    finally:
        (tmp_path / "renamed.onnx").rename(folder / "other.onnx")
    assert (unchanged["commands_differing"], (folder / "calls").read_text()) == (0, "x")


def test_the_simulators_own_goal_is_not_drawn_under_a_mission(driven):
    _, entries, domain, _ = driven
    frames = Playback(domain, entries).episodes()[0]["frames"]
    drawn = [shape[2:4] for frame in frames for shape in frame.get("goal", [])]
    assert events(entries, "pilot", Goal)[0].position[:2] != (2, 0)
    assert drawn[0] == [2, 0]


def known(entries):
    """The stage's limits and the signals, as the first state finds them."""
    follower, signals = Follower(), set()
    for entry in entries:
        follower(entry)
        signals |= {entry.event.event} if isinstance(entry.event, Signal) else set()
        if isinstance(entry.event, State):
            return (
                follower.stage.name,
                follower.mission.avoid,
                follower.mission.max_speed_mps,
                signals,
            )
    return None


def test_a_part_that_begins_on_a_leg_knows_its_stage_zones_and_signals(driven, tmp_path):
    run, entries, domain, _ = driven
    parts = stored(tmp_path, run, entries, settings=RecordSettings(part_mb=0.1)).parts
    (tmp_path / "alone").mkdir()
    shutil.copy(parts[1], tmp_path / "alone")
    record = Record(tmp_path / "alone")
    assert known(record.entries()) == ("mast", ("crane",), 1.5, {"open", "wet"})
    (episode,) = Playback(domain, record.entries()).episodes()
    leg = [each for each in episode["legs"] if each["t"] <= 0][-1]
    assert ("go mast" in leg["text"], episode["limits"][leg["limits"]]["avoid"]) == (
        True,
        ("crane",),
    )


def written(folder, *chunks):
    parts = Rotation(folder, "run", {}, RecordSettings())
    with closing(parts.part):
        for chunk in chunks:
            for entry in chunk:
                parts.add(entry, encode(entry), 0)
            parts.part.sync()
        parts.part.finish(continued=False)
    return parts.part.path


def test_a_stage_of_the_longest_program_outlasts_a_chunk_that_began_amid_its_tick(tmp_path):
    stages = tuple(
        Stage("go", n, f"step {n}", f"place {n}", (n, 0.0), limits=Mission(avoid=(f"zone {n}",)))
        for n in range(1000)
    )
    orders = Orders(0, Mission(), (), Automaton(1, "go", stages))
    numbered = [
        [(1, Reset(0)), (2, orders), (3, State(0, 0, {})), (3, Progress(0, 0, 1, 998, "before"))],
        [(3, Progress(0, 0, 1, 999, "last")), (4, Signal(0, "wet", True)), (5, State(0, 1, {}))],
        [(6, State(0, 2, {}))],
    ]
    file = written(tmp_path, *([Entry("pilot", n, 0, e) for n, e in chunk] for chunk in numbered))
    data = bytearray(file.read_bytes())
    data[data.index(b"zstd", data.index(b"twinpilot_spare")) + 60] ^= 1
    file.write_bytes(data)
    read = list(Record(file).entries())
    assert (read[1].event, is_loss(read[4].event)) == (orders, True)
    assert [each.stage for each in events(read, "pilot", Progress)] == [998, 999]
    assert known([*read[:2], *read[4:]]) == ("place 999", ("zone 999",), np.inf, {"wet"})


@pytest.mark.parametrize("ending", [Halt(0, cancels=True), Goal(0, (9.0, 9.0))])
def test_a_stages_zones_end_with_its_program(ending):
    stage, follower = Stage("go", goal=(1.0, 0.0), limits=Mission(avoid=("crane",))), Follower()
    for event in (
        Orders(0, Mission(), (), Automaton(1, "", (stage,))),
        Goal(0, stage.goal),
        Halt(0),
    ):
        follower.note(event)
    assert follower.mission.avoid == ("crane",)
    follower.note(ending)
    assert follower.mission.avoid == ()


def test_a_failure_its_repair_and_a_branch_are_one_incident_each(driven):
    found = Playback(driven[2], driven[1]).incidents()
    told = sorted(
        (each["t"], each["kind"], each["text"]) for each in found if "jam" in each["text"]
    )
    assert [kind for _, kind, _ in told] == ["failure", "repair", "branch"]
    assert "has failed: 'jam' gave no answer in 0.2 s" in told[0][2]
    assert "Instead:" in told[1][2]
    assert not any(each["text"] == "Skill failed." for each in found)


def test_the_page_shows_legs_zones_photos_and_answers_as_text(driven, chromium, tmp_path):
    run, entries, domain, _ = driven
    script = """
      found.legs = ["go mast", "go dock"].map((name) => {
        goTo(0, episode.legs.find((leg) => leg.text.includes(name)).t + 0.5);
        const { width, height } = byId("world");
        const rgba = byId("world").getContext("2d").getImageData(0, 0, width, height).data;
        const shaded = rgba.filter((red, i) => i % 4 === 0 && Math.abs(red - 96) < 3 && Math.abs(rgba[i + 1] - 64) < 3);
        return [byId("limits").textContent, shaded.length > 500];
      });
      goTo(0, episode.news.find((each) => each.text.includes("answered")).t);
      found.news = byId("news").textContent;
      const images = [...document.images];
      onload = () => document.body.textContent = JSON.stringify({ ...found, widths: images.map((each) => each.naturalWidth) });
    """  # noqa: E501
    page = render_report(stored(tmp_path, run, entries), domain, None)
    found = found_by(script, page, chromium, tmp_path)
    (first, first_has_a_zone), (second, second_has_one) = found["legs"]
    assert first.startswith("Keep clear of crane. Stay in yard.")
    assert (second.startswith("Stay in yard."), first_has_a_zone, second_has_one) == (
        True,
        True,
        False,
    )
    assert f"The skill succeeded, and answered “{HOSTILE}”." in found["news"]
    assert found["widths"] == [camera.WIDTH] * 2


def test_the_animation_shows_a_legs_zone_and_a_photo_in_their_time(driven, tmp_path, monkeypatch):
    monkeypatch.setattr(animation, "PACE", 25)
    monkeypatch.setattr(animation, "PACE_UNDER_THE_GATE", 25)
    animation.write_animation(Playback(driven[2], driven[1]), tmp_path / "a.gif")
    _, early, *_, last = pictures(tmp_path / "a.gif")
    forbidden = [has(each, animation.ROLE_COLOURS["forbidden"]).sum() for each in (early, last)]
    sky = [(np.abs(each - np.array(camera.SKY)).max(axis=2) < 12).sum() for each in (early, last)]
    assert (forbidden[0] > forbidden[1], sky[0] < 100, sky[1] > 2000) == (True, True, True)


def test_a_photo_that_is_no_picture_is_named_and_left_out(driven):
    _, entries, domain, _ = driven
    broken = Photo(0, "photo", {"image": np.zeros((2, 2, 7))})
    story = Playback(
        domain, [replace(e, event=broken) if isinstance(e.event, Photo) else e for e in entries]
    )
    news = story.episodes()[0]["news"]
    assert story.pictures.trouble
    assert not any("photo" in each for each in news)
    assert sum("it is not shown" in each["text"] for each in news) == 2


def test_a_late_answer_does_not_count_a_skill_twice(driven):
    tally = Tally()
    for entry in driven[1]:
        tally(entry)
        if isinstance(entry.event, Progress) and entry.event.failure:
            tally(Entry("pilot", 0, at(0), SkillResult(0, 3, True)))
    assert (tally.summary()["skills_done"], tally.summary()["skills_failed"]) == (3, 2)


def test_a_fleet_takes_photos_and_a_repair_is_told_once(here):
    settings = {"sim.world": "circle", "sim.fleet": 2, "mission.model": "null"}
    settings |= {"mission.skills.jam.simulated": "failure"}
    done = here("run", "rover", "--json", "--say", "do photo; do jam; wait 1 s", *flags(settings))
    assert ('"repairs": 2' in done.stdout, '"photos": 2' in done.stdout) == (True, True)
    assert done.stderr.count("has failed: 'jam' failed. Instead:") == 1
