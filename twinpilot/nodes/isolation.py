"""Keeps a simulation on this host and apart from real vehicles, where ROS tools still see it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, MutableMapping
from pathlib import Path
from typing import Any

from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.topics.messages import COMMAND_FORMS

NETWORK_VARIABLE = "TWINPILOT_NETWORK"
OWN_CLOCK = ("/clock", "clock")  # a remapping, since every node on the domain may follow /clock
TF_TOPIC, STATIC_TF_TOPIC, MAP_TOPIC = "tf", "tf_static", "map"
ACTIONS = ("navigate_to_pose", "navigate_through_poses")
NAVIGATOR_SERVICES = ("bt_navigator/get_state", "lifecycle_manager_navigation/is_active")
LOCALISER_SERVICES = ("amcl/get_state", "lifecycle_manager_localization/is_active")
LOCATED_TOPIC = "amcl_pose"
LARGE_STATE_BYTES = 100_000  # a few of which fill the shared memory that Fast DDS has by default

# Each of these can name peers on other hosts, whatever the range of discovery.
_WAYS_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
    "NDDS_DISCOVERY_PEERS",
    "ZENOH_SESSION_CONFIG_URI",
    "ZENOH_CONFIG_OVERRIDE",
)


def confine(environment: MutableMapping[str, str], domain: Domain | None = None) -> None:
    """Keep the nodes that start with this environment on this host, unless the user says not to.

    ROS's own variables cannot be taken as the user's word, because sourcing ROS sets them to the
    open network. A `domain` whose states are large, as with a camera, gets room for them.
    """
    if environment.get(NETWORK_VARIABLE) == "1":
        return
    for name in _WAYS_OUT:
        environment.pop(name, None)
    environment["SKIP_DEFAULT_XML_FILE"] = "1"  # Fast DDS's profile in the working directory
    if environment.get("ROS_DISTRO") == "humble":
        _confine_humble(environment)
        return
    environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if domain is not None and state_bytes(domain) > LARGE_STATE_BYTES:
        profile = Path(__file__).with_name("large_messages.xml")
        environment["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(profile)


def state_bytes(domain: Domain) -> int:
    return sum(each.nbytes for each in domain.sensors.example().values())


def _confine_humble(environment: MutableMapping[str, str]) -> None:
    """Give Fast DDS a profile, since Humble's own switch hides a node from tools that lack it."""
    fast_dds = "fastrtps" in (environment.get("RMW_IMPLEMENTATION") or "fastrtps")
    if fast_dds and environment.get("ROS_LOCALHOST_ONLY") != "1":
        profile = Path(__file__).with_name("localhost.xml")
        environment["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(profile)
    else:
        environment["ROS_LOCALHOST_ONLY"] = "1"


def under_sim(topics: Iterable[str]) -> list[tuple[str, str]]:
    """Return the remappings for a simulator with no namespace, whose names would be a robot's."""
    nav2 = *ACTIONS, *NAVIGATOR_SERVICES, *LOCALISER_SERVICES, LOCATED_TOPIC
    names = *topics, TF_TOPIC, STATIC_TF_TOPIC, MAP_TOPIC, *nav2
    return [(name, f"sim/{name.lstrip('/')}") for name in names]


class RivalCheck:
    """Finds a real vehicle, or another simulation, on the topics of a simulator's node."""

    def __init__(self, node: Any, publishers: list[Any]) -> None:
        self._node = node
        beside = posixpath.dirname(publishers[0].topic_name)
        # Whoever commands a base from there would steer it by the simulated sensors.
        theirs = [posixpath.join(beside, form.topic) for form in COMMAND_FORMS.values()]
        theirs.append(node.resolve_topic_name("engagement"))
        self._our_counts = {each.topic_name: 1 for each in publishers} | dict.fromkeys(theirs, 0)

    def check(self) -> None:
        for topic, ours in self._our_counts.items():
            if self._node.count_publishers(topic) > ours:
                raise InputError(
                    f"a real vehicle or another simulation publishes {topic}; give this "
                    "simulation a namespace of its own, with ROS_NAMESPACE or namespace:="
                )
