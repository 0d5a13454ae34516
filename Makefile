# `make demo` and `make test` each work from a fresh clone, and leave `twinpilot` in .venv/bin.

PYTHON ?= python3
BIN := .venv/bin
PIP := PYTHONWARNINGS=ignore $(BIN)/python -m pip
# At the planners' own low priority, or one worker would starve the other's planner.
PYTEST := nice -n 19 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow lint coverage mutate fuzz

demo: .venv/.installed
	$(BIN)/twinpilot run highway --episodes 10 --record runs
	$(BIN)/twinpilot report runs

# Where Python is told to keep no bytecode, each process that a test starts would compile anew.
test: .venv/.development .venv/.compiled
	@$(BIN)/python -m compileall -q twinpilot
	$(PYTEST)

# The slow tests that no change may skip. `pytest -m slow` has the rest too.
test-slow: .venv/.development .venv/.compiled
	$(PYTEST) -m required

# With numba off, or compiled code would not be seen. pyproject.toml names the files.
coverage: .venv/.development
	NUMBA_DISABLE_JIT=1 $(BIN)/coverage run -m pytest --quiet tests/safety
	$(BIN)/coverage report

mutate: .venv/.development
	$(BIN)/python tools/mutate.py

fuzz: .venv/.development .venv/.compiled
	$(BIN)/python tests/fuzz

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --upgrade pip

.venv/.installed: setup.py | $(BIN)/python
	$(PIP) install --editable '.[sim]'
	@if tools/install-llama.sh $(BIN)/python; then $(PIP) install --quiet --editable '.[lm]'; \
	else echo "Going on without the language model. To try again: rm $@"; fi
	@touch $@

.venv/.tools: tools/requirements-dev.txt tools/requirements-ros.txt .venv/.installed
	$(PIP) install --requirement tools/requirements-dev.txt --editable '.[train,mavlink,can,ray,sumo,rotorpy]'
	@$(BIN)/python -c 'import rclpy' 2>/dev/null || [ "$$(uname -sm)" != "Linux x86_64" ] \
		|| $(PIP) install --requirement tools/requirements-ros.txt
	@touch $@

.venv/.messages: .venv/.tools $(wildcard tests/support/messages/*/*/*)
	@if $(BIN)/python tools/build-messages.py; then touch $@; \
	else echo "Going on without ackermann_msgs, nav2_msgs and tf2_msgs, which need Python's headers."; fi

# Beforehand and side by side, so that no test's time limit has to allow for compiling.
.venv/.compiled: .venv/.installed $(shell find $(addprefix twinpilot/,domains runtime sim) -name '*.py')
	$(BIN)/twinpilot run highway --set planner.proposer=policy --set sim.config.duration=1 >/dev/null & \
	$(BIN)/twinpilot run uav --set sim.time_limit=1 >/dev/null && wait $$!
	$(BIN)/twinpilot run uav-rates --set sim.time_limit=1 >/dev/null & \
	$(BIN)/twinpilot run roundabout --set sim.config.duration=1 >/dev/null && \
	$(BIN)/twinpilot run uav-depth --set sim.time_limit=1 >/dev/null && wait $$!
	@touch $@

.venv/.development: .venv/.tools .venv/.messages
	@touch $@
