"""No order of buttons, faults and news gets a setpoint to a vehicle that no person engaged."""

from hypothesis import given
from hypothesis import strategies as st
from safety import track
from safety.bench import Bench

from properties import examples
from twinpilot.runtime.messages import Damage, Start
from twinpilot.runtime.types import Goal, Halt, Reset

BUTTONS = ["engage", "shadow", "disengage", "stop", "clear"]
steps = st.one_of(
    st.just(("press", "engage")),
    st.tuples(st.just("press"), st.sampled_from(BUTTONS)),
    st.tuples(st.just("wait"), st.sampled_from([0.1, 0.3, 1.1])),
    st.tuples(st.just("report"), st.sampled_from(["objection", "takeover", "finished", "fault"])),
    st.tuples(st.just("set"), st.sampled_from([("readings", None), ("readings", {}), ("gear", 9)])),
    st.tuples(
        st.just("tell"), st.sampled_from([Halt(0), Goal(0, ()), Reset(0), Start(0), Damage("torn")])
    ),
    st.sampled_from([("mend", None), ("grant", None)]),
)


def moves(setpoint):
    return any(setpoint[:1])


class Witness:
    """Keeps its own account of what a person has allowed, from the vehicle's side of the link."""

    def __init__(self):
        self.bench = Bench(handover_s=1.0).ready()
        self.engaged = self.latched = self.granted = False

    def take(self, kind, what):
        bench, link = self.bench, self.bench.link
        link.calls.clear()
        accepted = getattr(self, f"_{kind}")(what)
        bench.run(0.01)
        if (kind, what) == ("press", "engage") and accepted:
            assert not self.latched
            assert link.calls.pop(0) == ("engage",)
            self.engaged, self.granted = True, False
        self.latched |= (kind, what) == ("press", "stop") or bench.host.mode == "taken_over"
        self.granted |= link.asked and not link.status.objection
        assert ("engage",) not in link.calls
        for call, setpoint in link.calls:
            assert self.engaged or (call, setpoint) == ("release", ())
            assert not (link.status.takeover and setpoint)
            if moves(setpoint):
                assert self.granted and (not self.latched or kind == "wait")
            self.engaged &= call != "release"
        assert not (self.engaged and (link.status.takeover or link.status.finished))
        self.latched &= (kind, what) != ("press", "clear")
        assert self.latched == (bench.host.mode in ("taken_over", "emergency_stop"))

    def _press(self, button):
        return self.bench.press(button) == ""

    def _wait(self, seconds):
        was_latched, calls = self.latched, self.bench.run(seconds)
        assert not was_latched or not any(moves(setpoint) for _, setpoint in calls)

    def _report(self, field):
        self.bench.link.report(**{field: "so it says"})

    def _set(self, change):
        setattr(self.bench, *change)

    def _tell(self, event):
        self.bench.host.receive(event, self.bench.now_ns)

    def _mend(self, _):
        self.bench.link.report(objection="", takeover="", finished="", fault="")
        self.bench.readings, self.bench.gear = track.seen(), 3.0

    def _grant(self, _):
        """The vehicle says that we are in control, asked or not."""
        self.bench.link.asked = True


@examples(150)
@given(st.lists(steps, min_size=8, max_size=30))
def test_no_setpoint_goes_out_unless_a_person_engaged_and_latches_hold(steps):
    witness = Witness()
    for step in steps:
        witness.take(*step)
