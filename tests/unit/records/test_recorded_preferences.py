"""Preferences in a record: its summary, its parts, its replay and its report."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from support import events
from support.peers.plain import Peer
from support.rig import Rig
from unit.records.test_report import found_by
from unit.run.test_replay import asked, driven, is_exact, stored

from twinpilot.config.building import build_domain
from twinpilot.records.playback import Playback
from twinpilot.records.preferences import Commentary, is_review
from twinpilot.records.reader import Record
from twinpilot.records.report import render_report
from twinpilot.records.settings import RecordSettings
from twinpilot.records.summary import Tally, summary_rows
from twinpilot.run.outputs import Outputs
from twinpilot.run.replay import Replay, verify
from twinpilot.runtime.journal import Entry
from twinpilot.runtime.types import (
    Bound,
    Phase,
    Plan,
    Preference,
    Preferences,
    Proposal,
    Request,
    Source,
    Trigger,
)

RULE, WORDS = "prefer speed <= 0.5", "keep the speed at 0.5 m/s or less"
SETTINGS = {"policy": "straight", "sim.world": "empty", "sim.time_limit": 2, "mission.model": None}
SETTINGS |= {"mission.say": RULE, "pilot.guidance.review": 1}
GAP = Preference(Bound("gap", False, 2.0), strength=8.0, cost=0.05)
SLOW = Preference(Bound("speed", True, 0.5), strength=4.0)


@pytest.fixture(scope="module")
def drive():
    return driven("rover", SETTINGS)


def answered_with(strength, entries):
    return [
        replace(each, event=replace(each.event, strengths=(strength,)))
        if isinstance(each.event, Plan) and each.event.strengths
        else each
        for each in entries
    ]


def summary_of(*told):
    tally = Tally()
    for event in told:
        tally(Entry("pilot", 1, 0, event))
        if isinstance(event, Proposal):
            tally(Entry("gate", 1, 0, event))
    return tally.summary()


def proposal(episode, action=(1.0,), **how):
    return Proposal(episode, 0, action, Source.POLICY, Phase.NORMAL, 0.0, **how)


def test_a_run_replays_exactly_and_the_answers_to_reviews_count_in_that(drive, tmp_path):
    run, entries = drive
    record = stored(tmp_path / "true", run, entries)
    assert is_exact(record, entries)
    assert asked(record, {"pilot.guidance.review": 0.3})["notes"] == []
    outcome = verify(Replay(stored(tmp_path / "altered", run, answered_with(0.0, entries))))
    assert "heeded" in outcome["difference"]["fields"]


def test_the_summary_has_each_preference_and_counts_no_review_as_a_plan(drive):
    run, entries = drive
    outputs = Outputs(run, None)
    for entry in entries:
        outputs(entry)
    summary, requests = outputs.summary(), events(entries, "pilot", Request)
    (preference,) = summary["preferences"]
    assert (preference["words"], preference["rule"], preference["ticks"]) == (WORDS, RULE, 80)
    assert min(preference["kept"], preference["guided"], preference["expected_cost"]) > 0.3
    assert summary["reviews"] == sum(map(is_review, requests)) == 4
    assert summary["plans_requested"] == len(requests) - 4 > 0


def test_a_preference_is_counted_while_it_is_in_force_wherever_it_stands_in_the_list():
    summary = summary_of(
        proposal(0),
        Preferences(0, (GAP, SLOW)),
        proposal(0, broken=(0,), heeded=(1,)),
        proposal(0, action=()),
        proposal(1, broken=(0,)),
        Preferences(0, (SLOW,)),
        proposal(0, broken=(0, 7)),
        Preferences(0, ()),
        proposal(0),
    )
    figures = [(each["ticks"], each["kept"], each["guided"]) for each in summary["preferences"]]
    assert figures == [(1, 0, 0), (2, 0.5, 0.5)]
    assert ("  expected cost (of the speed)", "5.0 %") in summary_rows(summary)
    assert summary_rows(summary_of(Preferences(0, (GAP,))))[-2][0].endswith("gap at 2 or more")


@pytest.mark.parametrize(
    ("stamp_ns", "strength", "said"),
    [
        (7, 8.0, ""),
        (6, 16.0, ""),
        (7, -1.0, ""),
        (7, 16.0, "stronger: 16, from 8."),
        (7, 2.0, "weaker: 2, from 8."),
        (7, 0.0, "rests until the next."),
    ],
)
def test_only_a_change_of_strength_that_the_pilot_takes_is_told(stamp_ns, strength, said):
    commentary = Commentary(None)
    commentary.remarks_on(Request(0, 7, {}, (), (), Trigger.PREFERENCE, preferences=(GAP,)))
    told = commentary.remarks_on(Plan(0, stamp_ns, (), True, True, False, strengths=(strength,)))
    assert [each.text.partition("” ")[2] for each in told] == [said] * bool(said)


def test_a_later_part_alone_knows_the_preferences(drive, tmp_path):
    run, entries = drive
    first = entries[: next(at for at, e in enumerate(entries) if getattr(e.event, "episode", 0))]
    record = stored(tmp_path / "all", run, first, settings=RecordSettings(part_mb=0.05))
    assert len(record.parts) > 1
    shutil.copy(record.parts[-1], tmp_path)
    kept = events(Record(tmp_path).entries(), "pilot", Preferences)
    assert kept == events(first, "pilot", Preferences) != []


def test_a_review_is_neither_drawn_as_a_plan_nor_an_incident(drive):
    run, entries = drive
    domain = build_domain(run.scenario)
    story = Playback(domain, entries)
    without = Playback(domain, [each for each in entries if not is_review(each.event)])
    assert story.incidents() == without.incidents()
    assert story.episodes()[0]["plans"] == without.episodes()[0]["plans"] != []
    told = [str(each.episodes()).count("Plan ") for each in (story, without)]
    assert told[0] == told[1] > 0


def test_the_page_tells_what_was_kept_and_what_a_review_changed(drive, chromium, tmp_path):
    run, entries = drive
    record = stored(tmp_path, run, answered_with(50.0, entries))
    script = """
        goTo(0, frames.find((each) => each.source === "guidance").t);
        for (const id of ["mission", "summary", "why"]) found[id] = byId(id).innerText;
    """
    page = render_report(record, build_domain(run.scenario), None)
    found = found_by(script, page, chromium, tmp_path)
    assert found["mission"].startswith("Instructions")
    assert f"Preferences in force: {WORDS}." in found["mission"]
    assert f"A review made guidance for “{WORDS}” stronger: 50, from" in found["mission"]
    assert f"preference: {WORDS}" in found["summary"]
    assert found["why"].startswith(f"Guidance chose this for “{WORDS}”")


def test_a_spoilt_review_changes_no_strength():
    # Each fault falls between two plans, since spoilt plans would leave no time for a review.
    kinds = {"malformed": 0.4, "stale": 1.4, "dead": 2.4}.items()
    faults = [{"part": "planner", "kind": kind, "start": at, "duration": 0.4} for kind, at in kinds]
    _, entries = driven("rover", SETTINGS | {"faults": faults, "sim.time_limit": 3}, episodes=1)
    (given,) = events(entries, "pilot", Preferences)
    reviews = [each.preferences for each in events(entries, "pilot", Request) if is_review(each)]
    assert reviews == [given.rules] * 3
    assert summary_of(*(each.event for each in entries if each.stream == "pilot"))["reviews"] == 0
    assert events(entries, "pilot", Proposal)[-1].heeded == (0,)


def test_a_real_vehicle_takes_a_preference_once_confirmed_and_keeps_it_when_engaged_again():
    with closing(Rig(Peer())) as rig:
        rig.engage()
        rig.host.hear(RULE, rig.now_ns)
        rig.step()
        assert WORDS in rig.told[-1].text
        assert rig.events(Preferences, "pilot") == []
        assert rig.host.confirm(rig.now_ns) == ""
        rig.press("disengage")
        rig.engage()
        rig.head_for(20, 0)
        rig.until(lambda: rig.events(Plan, "pilot"))
    first, again = rig.events(Preferences, "pilot")
    assert (again, rig.events(Proposal, "pilot")[-1].heeded) == (replace(first, episode=1), (0,))
