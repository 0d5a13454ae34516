"""Proposers that misbehave, named in scenarios as `support.plugins:name`."""

import time

from twinpilot.planners.protocols import StaleRequestError
from twinpilot.planners.search import UniformProposer


class Awkward(UniformProposer):
    """Behaves while warming up. After that, at 30 m/s or more, it does its `trick`."""

    def __init__(self, context):
        super().__init__(len(context.domain.actions.names))

    def prior(self, situation, steps, is_stale):
        if situation.setpoint[1] >= 30:
            self.trick(is_stale)
        return super().prior(situation, steps, is_stale)


class Hangs(Awkward):
    def trick(self, is_stale):
        time.sleep(3600)


class Raises(Awkward):
    def trick(self, is_stale):
        raise ZeroDivisionError("on purpose")


class ThinksUntilStale(Awkward):
    def trick(self, is_stale):
        while not is_stale():
            time.sleep(0.01)
        raise StaleRequestError


class Prints(Awkward):
    def trick(self, is_stale):
        print("chatter", flush=True)
