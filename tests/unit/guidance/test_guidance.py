"""Rules, replay and the language model as sources of guidance, and what the pilot makes of them."""

import contextlib
import math
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    FASTER,
    KEEP,
    LEFT,
    RIGHT,
    ROOT,
    SLOWER,
    at,
    events,
    scene,
    write_linear,
    write_policy,
)

from twinpilot import testing
from twinpilot.bench.guidance import RULES
from twinpilot.config.building import build_domain, build_guidance, build_policy
from twinpilot.config.loading import load_scenario
from twinpilot.config.planning import build_planner
from twinpilot.guidance.language import LanguageGuidance
from twinpilot.guidance.quantities import quantities_of
from twinpilot.guidance.replay import NEIGHBOURS, Case, CaseStore, ReplayGuidance, verified_cases
from twinpilot.guidance.slow import Outlook, SuggestingPlanner
from twinpilot.planners.protocols import Prior, never_stale
from twinpilot.records.reader import Record
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.outputs import Outputs
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.guidance import OPTIONS_KEY, SOURCE_KEY, Suggestion
from twinpilot.runtime.journal import Ending, Entry
from twinpilot.runtime.pilot import Pilot
from twinpilot.runtime.plans import LEAST_RISKY
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.types import (
    Command,
    Fate,
    PlanChange,
    Reason,
    Request,
    Reset,
    Situation,
    Source,
    State,
    Trigger,
)

PENDULUM = ROOT / "examples/pendulum.yaml"
SENSORS = build_domain(load_scenario(PENDULUM)).sensors
ALONE = {"planner.proposer": "none"}
UNSURE = {"pilot.triggers.uncertainty": 0, "sim.config": {"duration": 6, "vehicles_count": 8}}


def guided(source, **options):
    return {SOURCE_KEY: source, OPTIONS_KEY: options}


def source_for(scenario, name, more=(), **options):
    loaded = load_scenario(scenario, guided(name, **options) | dict(more))
    return build_guidance(loaded, build_domain(loaded))


def always(action, confidence=1.0):
    return SimpleNamespace(suggest=lambda situation: Suggestion(action, confidence))


def swing(angle):
    return Situation(SENSORS.read([angle, 0.0, 0.0]), (0.0,))


class Drive:
    """A pilot with a real policy file, whose uncertainty the test decides."""

    def __init__(self, scenario, source, *, planning=False, **guidance):
        domain = build_domain(scenario)
        self._policy, self._period_s = build_policy(scenario, domain), domain.period_s
        self.reset, self.warnings, self._ticks = self._policy.reset, [], 0
        settings, warn = PilotSettings(guidance=guidance), self.warnings.append
        self.pilot = Pilot(domain, self, settings, planning=planning, guidance=source, warn=warn)
        self.pilot.handle(Reset(0), 0)

    def evaluate(self, situation):
        return self._policy.evaluate(situation)._replace(uncertainty=self._uncertainty)

    def tick(self, situation, uncertainty=2.0):
        self._uncertainty, now_ns = uncertainty, at(self._ticks * self._period_s)
        self._ticks += 1
        return self.pilot.handle(State(0, now_ns, situation.readings), now_ns)[0]


@pytest.fixture
def pendulum(tmp_path):
    """Its policy's action is the first reading; if it remembers, the sum of all so far."""

    def scenario(remembering=False):
        file = write_linear(tmp_path / "p.onnx", [[1], [0], [0]], remembering=remembering)
        return load_scenario(PENDULUM, {"policy": file})

    return scenario


@pytest.fixture
def hasty(tmp_path):
    """Its policy prefers `faster`, by 2 logits."""
    policy = write_policy(tmp_path / "p.onnx", (0, 0, 0, 2, 0))
    return load_scenario("highway", {"policy": policy, "domain.stuck_after": None})


@pytest.mark.parametrize(
    ("toward", "confidence", "action"),
    [(2, 1, 0.8), (2, 0.5, 0.4), (-2, 0.25, -0.2), (0.1, 1, 0.1), (2, 0, 0)],
)
def test_a_continuous_action_moves_by_the_confidence_and_never_past_the_suggestion(
    pendulum, toward, confidence, action
):
    proposal = Drive(pendulum(), always((toward,), confidence)).tick(swing(0))
    assert proposal.action == pytest.approx((action,))
    assert proposal.source == ("guidance" if confidence else "policy")


@pytest.mark.parametrize(("uncertainty", "lead"), [(1.001, 2), (2, 1), (8, 0.25)])
def test_a_choice_changes_only_if_the_bias_outweighs_the_lead_which_doubt_shortens(
    hasty, uncertainty, lead
):
    needed = math.log1p(lead) / PilotSettings().guidance.strength
    drives = [Drive(hasty, always(LEFT, share * needed)) for share in (0.95, 1.05)]
    assert [drive.tick(scene(), uncertainty).action for drive in drives] == [FASTER, LEFT]


def test_guidance_fades_through_recovery(pendulum):
    drive = Drive(pendulum(), always((2.0,)), recovery=0.2)
    proposals = [drive.tick(swing(0), uncertainty) for uncertainty in (0, 2, 0, 0, 0, 0)]
    assert [each.action[0] for each in proposals] == pytest.approx([0, 0.8, 0.6, 0.4, 0.2, 0])
    assert "".join(each.phase[0] for each in proposals) == "narrrn"


@pytest.mark.parametrize("remembering", [False, True])
def test_the_normal_phase_is_exact_even_after_a_recurrent_policy_was_guided(pendulum, remembering):
    rng = np.random.default_rng(0)
    ticks = [(swing(rng.normal(0, 0.1)), 2.0 * (tick % 10 == 3)) for tick in range(40)]
    drives = [Drive(pendulum(remembering), each, recovery=0.2) for each in (None, always((2.0,)))]
    bare, led = ([drive.tick(*tick) for tick in ticks] for drive in drives)
    assert sum(each.phase == "normal" for each in led) == 24
    for without, proposal in zip(bare, led, strict=True):
        assert (proposal.action == without.action) == (proposal.phase == "normal")


@pytest.mark.parametrize(
    "source",
    [
        SimpleNamespace(suggest=lambda situation: 1 / 0),
        SimpleNamespace(suggest=lambda situation: "left"),
        always((math.nan,)),
        always((1.0, 1.0)),
        always((1.0,), math.nan),
        always((1.0,), 2),
    ],
)
def test_a_failing_source_leaves_the_policy_to_itself_with_one_warning(pendulum, source):
    drive = Drive(pendulum(), source)
    proposals = [drive.tick(swing(0.5)) for _ in range(2)]
    assert {(each.action, each.source) for each in proposals} == {((0.5,), "policy")}
    assert len(drive.warnings) == 1


@pytest.mark.parametrize(
    ("others", "suggestion"),
    [
        ([(20, 1, 20)], (LEFT, 1)),
        ([(20, 1, 20), (-8, 0, 25)], (RIGHT, 1)),
        ([(20, 1, 20), (-8, 0, 25), (30, 2, 20)], (SLOWER, 1)),
        ([(40, 1, 20)], None),
        ([], (FASTER, 0.5)),
    ],
)
def test_the_first_rule_that_holds_speaks(others, suggestion):
    rules = [
        {"when": ["gap_ahead < 30", "gap_left > gap_ahead", "room_left>10"], "do": "left"},
        {"when": ["gap_ahead < 30", "gap_right >= 4e1"], "do": "right"},
        {"when": "gap_ahead <= 15", "do": "slower"},
        {"when": ["closing_speed == 0", "-1 < lane"], "do": "faster", "confidence": 0.5},
    ]
    assert source_for("highway", "rules", rules=rules).suggest(scene(*others)) == suggestion


def test_rules_give_continuous_actions_as_numbers_or_as_a_domains_words():
    rules = [{"when": "observation.0 < 0", "do": 1.5}, {"do": [-1]}]
    source = source_for(PENDULUM, "rules", rules=rules)
    assert [source.suggest(swing(angle)).action for angle in (-1, 1)] == [(1.5,), (-1,)]
    rules = [{"when": ["room_ahead > 1", "goal_distance >= 0"], "do": "left"}, {"do": [0, 0]}]
    example = build_domain(load_scenario("rover")).example()
    speed, turn = source_for("rover", "rules", rules=rules).suggest(example).action
    assert min(speed, turn) > 0


@pytest.mark.parametrize(
    ("scenario", "rules", "message"),
    [
        ("highway", [], "give a list of rules"),
        ("highway", "speed > 3", "pilot.guidance.options.rules"),
        ("highway", [{"do": "keep"}, {"when": "sped > 3"}], "in rule 2, 'sped' is neither"),
        ("highway", [{"when": "speed > 3 and lane < 1"}], "is not a condition"),
        ("highway", [{"when": "print(1) > 0"}], "neither a quantity nor a number"),
        ("highway", [{"when": "speed > nan"}], "neither a quantity nor a number"),
        ("highway", [{"when": [True]}], "is not a condition"),
        ("highway", [{"when": ["lane > 0"] * 17}], "at most 16 conditions"),
        ("highway", [{"do": "keep"}] * 101, "at most 100"),
        ("highway", [{"when": "lane > 0"}], "the action is missing"),
        ("highway", [{"do": "fastr"}], "did you mean 'faster'"),
        ("highway", [{"do": "keep", "confidence": 2}], "confidence"),
        ("highway", [{"if": "lane > 0"}], "unknown key"),
        (PENDULUM, [{"do": "left"}], "give one number for each"),
        (PENDULUM, [{"do": [1, 1]}], "give one number for each"),
        (PENDULUM, [{"do": 3}], "from -2 to 2"),
        (PENDULUM, [{"do": math.nan}], "from -2 to 2"),
    ],
)
def test_a_bad_rule_is_refused_in_one_line(scenario, rules, message):
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        source_for(scenario, "rules", rules=rules)
    assert "\n" not in str(refusal.value)


def replay(scenario, situations_and_actions, most=1000):
    domain = build_domain(load_scenario(scenario))
    measure = quantities_of(domain).measure
    cases = [Case(s, np.array(measure(s)), (action,)) for s, action in situations_and_actions]
    return ReplayGuidance(CaseStore(cases, domain, most), domain.actions)


def test_replay_follows_the_nearest_cases_and_loses_confidence_as_its_store_is_thinned():
    cases = [(scene((gap, 1, 20)), LEFT if gap < 30 else KEEP) for gap in np.linspace(6, 65, 256)]
    near = [replay("highway", cases, most).suggest(scene((12, 1, 20))) for most in (256, 32, 16, 8)]
    assert {each.action for each in near} == {LEFT}
    assert (np.diff([1] + [each.confidence for each in near] + [0]) < 0).all()
    assert replay("highway", cases).suggest(scene((60, 1, 20))).action == KEEP


def test_replay_has_little_to_say_when_its_cases_are_far_off_or_disagree():
    angles = np.linspace(-1, 1, 20 * NEIGHBOURS)
    source = replay(PENDULUM, [(swing(angle), (2 * np.sign(angle),)) for angle in angles])
    sure, torn, *far = (source.suggest(swing(angle)) for angle in (0.5, 0, 3, math.inf))
    assert (sure.action, sure.confidence > 0.9) == ((2,), True)
    assert abs(torn.action[0]) == 2  # never the mean, which no plan took
    assert max(each.confidence for each in (torn, *far)) < 0.01


def test_a_divided_vote_still_speaks_for_its_winner():
    votes = [LEFT] * 9 + [KEEP] * 7
    source = replay("highway", [(scene((20, 1, 20)), action) for action in votes])
    assert source.suggest(scene((20, 1, 20))) == (LEFT, pytest.approx(9 / 16))


def journal(*ticks, crashed=False):
    """A tick is changes to a planned command that passed, or a plan's change of fate."""
    readings, heard = scene().readings, [Reset(0)]
    for second, tick in enumerate(ticks):
        command = Command(0, at(second), (1.0, 25.0), KEEP, Source.PLAN, Reason.PASSED)
        heard.append(State(0, at(second), readings))
        heard += [tick, command] if isinstance(tick, PlanChange) else [replace(command, **tick)]
    ending = Entry("vehicle", 1, 0, Ending(0, 0, not crashed, crashed, readings))
    return [*(Entry("pilot", 1, 0, event) for event in heard), ending]


def test_only_what_a_safe_plan_did_and_the_gate_passed_is_a_case(domain):
    overridden, risky = {"reason": Reason.UNSAFE}, PlanChange(0, 0, Fate.COMMITTED, LEAST_RISKY)
    ticks = [{"action": LEFT}, {}, {"source": Source.GUIDANCE}, {"action": RIGHT}, overridden]
    cases = verified_cases(journal(*ticks, risky, {}), domain)
    assert sorted(case.actions for case in cases) == [(LEFT, KEEP), (KEEP,), (RIGHT,)]


def test_the_last_seconds_before_a_crash_are_no_cases(domain):
    assert len(verified_cases(journal(*[{}] * 8, crashed=True), domain)) == 3


def recorded(settings, folder):
    run = Run(load_scenario("highway", UNSURE | settings), seed=3)
    with contextlib.closing(Outputs(run, folder)) as outputs:
        run_in_process(run, outputs)
    return outputs


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return recorded({"planner.proposer": "uniform"}, tmp_path_factory.mktemp("runs")).record


def test_a_run_is_guided_by_the_cases_in_an_earlier_record(record, domain):
    entries = list(Record(record).entries())
    planned = [each.action for each in events(entries, "pilot", Command) if each.source == "plan"]
    store = CaseStore.from_records([record, record.parent], domain)
    assert sorted(case.actions[0] for case in store.cases) == sorted(planned) != []
    assert all(store.neighbours(case.situation, 1)[1] == [0] for case in store.cases)
    settings = ALONE | guided("replay", records=record.parent)
    assert recorded(settings, None).summary()["guided_ticks"] > 0


def test_records_that_cannot_serve_are_refused_by_name(record, tmp_path):
    def refusal(records, scenario="highway", **more):
        with pytest.raises(InputError, match=r"pilot\.guidance\.options\.records") as caught:
            source_for(scenario, "replay", more, records=records)
        return str(caught.value)

    assert "name the records" in refusal([])
    assert "no such record" in refusal(tmp_path / "absent.mcap")
    assert "no finished .mcap record" in refusal(tmp_path)
    (tmp_path / "text.mcap").write_text("speed,lane\n")
    assert "text.mcap: this is not a twinpilot record" in refusal(tmp_path / "text.mcap")
    (tmp_path / "cut.mcap").write_bytes(record.read_bytes()[:100])
    assert "cut.mcap: the record's header is cut off" in refusal(tmp_path / "cut.mcap")
    assert "recorded with domain.name 'highway'" in refusal(record, PENDULUM)
    assert "does not fit" in refusal(record, **{"domain.lanes": 1})
    assert "no verified case" in refusal(recorded(ALONE, tmp_path / "alone").record)


def request_for(situation, lead):
    return Request(0, 0, *situation[:2], lead, Trigger.UNCERTAINTY, situation.goal)


def test_the_models_confidence_is_its_words_lead_and_a_word_can_be_a_continuous_action():
    domain = build_domain(load_scenario("rover"))
    model = SimpleNamespace(prior=lambda *_: Prior(np.array([[0.2, 0.7, 0.1, 0, 0]]), 1))
    source = LanguageGuidance(domain, {}, load_proposer=lambda name: model)
    suggestions, _ = source.look_ahead(request_for(domain.example(), (0, 0)), never_stale)
    assert suggestions == [(domain.wording.actions[1], pytest.approx(0.5))] * 20


@pytest.mark.parametrize(("others", "action"), [([], LEFT), ([(0, 0, 25)], KEEP)])
def test_the_model_chooses_among_the_moves_that_the_envelope_would_pass(domain, others, action):
    model = SimpleNamespace(prior=lambda *_: Prior(np.array([[0.7, 0.2, 0.1, 0, 0]]), 1))
    source = LanguageGuidance(domain, {}, load_proposer=lambda name: model)
    (suggestion,), _ = source.look_ahead(request_for(scene(*others), KEEP), never_stale)
    assert suggestion == (action, pytest.approx(0.5 if action == LEFT else 1 / 3))


def test_a_slow_sources_suggestions_keep_their_ticks_when_late_and_expire(domain, hasty):
    ahead = Outlook([Suggestion(action, 1) for action in (LEFT, RIGHT, SLOWER, LEFT)])
    source = SimpleNamespace(look_ahead=lambda *_: ahead)
    drive = Drive(hasty, None, planning=True, lifetime=3.5)
    sent = Command(0, drive.tick(scene()).stamp_ns, (1, 25), KEEP, Source.POLICY, Reason.PASSED)
    (request,) = drive.pilot.handle(sent, 0)
    assert drive.tick(scene()).source == "policy"
    plan = SuggestingPlanner(None, source, domain.actions, print).plan(request, never_stale)
    assert drive.pilot.handle(plan, at(1.5)) == []
    proposals = [drive.tick(scene()) for _ in range(3)]
    assert [each.action for each in proposals if each.source == "guidance"] == [RIGHT, SLOWER]


def test_a_slow_source_that_fails_costs_only_its_suggestions(domain):
    source, warnings = SimpleNamespace(look_ahead=lambda *_: Outlook([((9,), 1)])), []
    planner = SuggestingPlanner(None, source, domain.actions, warnings.append)
    plans = [planner.plan(request_for(scene(), KEEP), never_stale) for _ in range(2)]
    assert ([plan.suggestions for plan in plans], len(warnings)) == ([((1, 0),)] * 2, 1)


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [(PENDULUM, {}, "no wording"), ("highway", {"model": "x"}, "go under planner")],
)
def test_the_model_is_refused_where_it_cannot_guide(scenario, options, message):
    with pytest.raises(InputError, match=message):
        LanguageGuidance(build_domain(load_scenario(scenario)), options, load_proposer=print)


def test_the_real_model_guides_with_no_planner_and_no_plan(gguf_file):
    planner, proposer = build_planner(load_scenario("highway", ALONE | guided("lm")), print)
    plan = planner.plan(request_for(scene(lane=2, speed=20), KEEP), never_stale)
    assert (proposer, plan.steps, plan.lm_queries, len(plan.suggestions)) == ("none", (), 1, 5)
    *action, confidence = plan.suggestions[1]
    assert (tuple(action), 0 < confidence <= 1) == (FASTER, True)


def test_the_benchmarks_rules_conform():
    settings = guided("rules", rules=RULES) | {"sim.config.vehicles_count": 2}
    testing.check_guidance("highway", settings)
