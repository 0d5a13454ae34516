"""Who may drive: every cause in every mode."""

import pytest
from support import at

from twinpilot.runtime.engagement import DRIVING, LATCHED_MODES, Cause, Engagement, Mode, ModeChange

WAYS = {
    "standby": [],
    "shadow": ["shadow"],
    "engaging": ["engage"],
    "engaged": ["engage", "granted"],
    "backup": ["engage", "granted", "fault"],
    "yielding": ["engage", "granted", "short_takeover"],
    "taken_over": ["engage", "takeover"],
    "emergency_stop": ["stop"],
    "held": ["engage", "granted", "stop"],  # an emergency stop of a vehicle that we had
}
LETTING_GO = {"takeover": "taken_over", "finished": "standby"}
LETTING_GO |= {"disengage": "standby", "deadman": "standby"}
# Beside a shutdown, which always leads to standby. Any other cause changes nothing.
EXPECTED = {
    "standby": {"engage": "engaging", "shadow": "shadow", "disengage": "standby"},
    "shadow": {"engage": "engaging", "disengage": "standby"},
    "engaging": {"granted": "engaged", "not_granted": "standby", **LETTING_GO},
    "engaged": {"fault": "backup", "short_takeover": "yielding", "stop": "held", **LETTING_GO},
    "yielding": {"hand_back": "engaged", "no_hand_back": "taken_over"}
    | dict.fromkeys(["finished", "disengage", "deadman"], "standby"),
    "backup": {"recovered": "engaged", "backup_lasted": "taken_over", "stop": "held", **LETTING_GO},
    "taken_over": {"clear": "standby"},
    "emergency_stop": {"clear": "standby"},
    "held": {"clear": "standby", "stop": "held"}
    | dict.fromkeys(["takeover", "finished"], "emergency_stop"),
}


def engagement_in(state, now_ns=0):
    engagement = Engagement(handover_s=2, yields_s=3)
    for cause in WAYS[state]:
        engagement.handle(Cause(cause), now_ns)
    return engagement


@pytest.mark.parametrize("state", WAYS)
def test_every_cause_in_every_mode(state):
    expected = {"stop": "emergency_stop", "shutdown": "standby"} | EXPECTED[state]
    for cause in Cause:
        engagement, after = engagement_in(state), expected.get(cause, state)
        mode = Mode(after.replace("held", "emergency_stop"))
        change = engagement.handle(cause, 0, "why")
        assert change == (ModeChange(mode, cause, "why") if cause in expected else None)
        assert engagement.mode is mode
        assert engagement.commanding is (after in ("engaging", "engaged", "backup", "held"))


def test_no_sequence_drives_unasked_or_leaves_a_latch_by_itself():
    """Every cause is tried in every state that can be reached."""
    seen, paths = set(), [()]
    while paths:
        path = paths.pop()
        for cause in Cause:
            engagement = Engagement(handover_s=2, yields_s=0)
            for each in path:
                engagement.handle(each, 0)
            before, had_it = engagement.mode, engagement.commanding
            engagement.handle(cause, 0)
            after = engagement.mode
            if (before, cause) != (Mode.YIELDING, Cause.HAND_BACK):
                assert had_it or cause is Cause.ENGAGE or not engagement.commanding
                assert after not in DRIVING or before in DRIVING or cause is Cause.GRANTED
            assert after is not Mode.YIELDING or before in (Mode.ENGAGED, Mode.YIELDING)
            if before in LATCHED_MODES and after not in LATCHED_MODES:
                assert cause in (Cause.CLEAR, Cause.SHUTDOWN)
            if after in (Mode.STANDBY, Mode.SHADOW, Mode.TAKEN_OVER) or cause is Cause.TAKEOVER:
                assert not engagement.commanding
            if (after, engagement.commanding) not in seen:
                seen.add((after, engagement.commanding))
                paths.append((*path, cause))
    assert {mode for mode, _ in seen} == set(Mode)


@pytest.mark.parametrize("state", WAYS)
def test_only_engaging_the_backup_and_yielding_run_out(state):
    limits = {"engaging": (6, "not_granted"), "backup": (2, "backup_lasted")}
    limit_s, cause = (limits | {"yielding": (3, "no_hand_back")}).get(state, (1000, None))
    engagement = engagement_in(state, at(50))
    assert engagement.overdue(at(50 + limit_s) - 1) is None
    assert engagement.overdue(at(50 + limit_s)) == cause


def test_a_refusal_says_what_to_do():
    assert engagement_in("standby").refusal(Cause.ENGAGE) == ""
    assert engagement_in("engaged").refusal(Cause.ENGAGE) == "the mode is engaged"
    assert engagement_in("held").refusal(Cause.ENGAGE).endswith("emergency_stop; clear it first")


def test_a_change_reads_well():
    assert str(ModeChange(Mode.BACKUP, Cause.FAULT, "blind")) == "backup (fault: blind)"
    assert str(ModeChange(Mode.ENGAGED, Cause.GRANTED)) == "engaged (granted)"
