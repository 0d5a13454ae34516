import importlib.util
import os
import shutil
import signal

import hypothesis
import pytest
from support.here import Here

from twinpilot.cache import cache_path
from twinpilot.domains import highway

# Before any node starts, here or in a child: this host only, and a domain of each worker's own.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(87 + WORKER))
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ.update(ROS_LOCALHOST_ONLY="1")
os.environ.update(ROS_PYTHON_CHECK_FIELDS="1")
os.environ.update(RMW_IMPLEMENTATION="rmw_fastrtps_cpp", SDL_AUDIODRIVER="dummy")
for name in ("ROS_NAMESPACE", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "TWINPILOT_NETWORK"):
    os.environ.pop(name, None)

# A test that gives itself another home or cache folder should not have to compile everything.
os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_path("compiled")))

# A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

SEEDED = {"derandomize": True, "deadline": None, "suppress_health_check": hypothesis.HealthCheck}
hypothesis.settings.register_profile("seeded", **SEEDED)
hypothesis.settings.register_profile("campaign", max_examples=1000, **SEEDED)
hypothesis.settings.load_profile("seeded")

# These go first, so that neither worker is left with a long file after the other has finished.
LONGEST_FILES = ["nodes", "navigation_nodes", "navigation", "training", "routes", "cli", "plugins"]
LONGEST_FILES += ["planner_process", "launch", "generic", "language_model", "mavlink_live", "cars"]


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}.py": rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


def lacking(what):
    if os.environ.get("TWINPILOT_TEST_EVERYTHING"):
        pytest.fail(f"{what} is not available")
    pytest.skip(f"{what} is not available")


@pytest.fixture
def here(capfd):
    return Here(capfd)


@pytest.fixture(scope="session")
def domain():
    return highway.build({"stuck_after": None})  # its tests show one scene again and again


@pytest.fixture(scope="session")
def ros():
    if importlib.util.find_spec("rclpy") is None:
        lacking("rclpy")


@pytest.fixture(scope="session")
def car_messages(ros):
    for package in ("ackermann_msgs", "tf2_msgs"):
        if importlib.util.find_spec(package) is None:
            lacking(package)


@pytest.fixture(scope="session")
def sumo():
    if importlib.util.find_spec("libsumo") is None:
        lacking("libsumo")


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or lacking("chromium")


@pytest.fixture(scope="session")
def gguf_file():
    from twinpilot.planners.context import PlannerSettings
    from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file

    if importlib.util.find_spec("llama_cpp") is None:
        lacking("llama-cpp-python")
    try:
        return model_file(PlannerSettings().model)
    except ModelUnavailableError as error:
        lacking(f"the language model ({error})")


@pytest.fixture(scope="session")
def llama_server():
    """Never required, since it cannot be installed everywhere."""
    return shutil.which("llama-server") or pytest.skip("llama-server is not on PATH")
