"""Quick examples that reach every branch of the gate, the engagement and the envelopes.

`make coverage` and `make mutate` run them with numba off, so they start no process or simulator.
"""
