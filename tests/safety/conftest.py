from operator import itemgetter

import numba
import numpy as np

from twinpilot.domains.highway.escape import envelope, hypotheses, traffic


def field(name):
    return property(itemgetter(name), lambda car, value: car.__setitem__(name, value))


# Compiled code reads a record's fields as attributes. So does np.record, at three times the cost.
if numba.config.DISABLE_JIT:
    Car = type("Car", (np.void,), {name: field(name) for name in traffic.CAR.names})
    envelope.CAR = hypotheses.CAR = np.dtype((Car, traffic.CAR))
