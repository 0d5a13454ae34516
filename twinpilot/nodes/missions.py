"""A mission's side of ROS: skills as services, and events as topics."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from twinpilot.config.scenario import Scenario, explaining
from twinpilot.nodes.matching import WEAKEST, offer_of
from twinpilot.nodes.topic_map import check_topic_name
from twinpilot.runtime.errors import SettingError
from twinpilot.runtime.types import SkillCall, SkillResult


def check_missions(scenario: Scenario) -> None:
    """Check the names of services and topics, and that every event can be known under ROS."""
    settings = scenario.settings.mission
    with explaining(scenario.origins):
        for name, skill in settings.skills.items():
            if skill.service:
                check_topic_name(skill.service, f"mission.skills.{name}.service", "service")
        for name, event in settings.events.items():
            if event.topic:
                check_topic_name(event.topic, f"mission.events.{name}.topic")
            elif not event.when:
                problem = "under ROS nothing could signal it; give it a 'topic' or a 'when'"
                raise SettingError(f"mission.events.{name}", problem)


class ServiceSkills:
    """Does skills by calling `std_srvs/Trigger` services. The node's executor brings the answers.

    The pilot waits for one call at a time, so a new call forgets one that was never answered.
    """

    def __init__(self, node: Node, services: Mapping[str, str]) -> None:
        self.skills = tuple(services)
        self._clients = {name: node.create_client(Trigger, each) for name, each in services.items()}
        self._names = {name: node.resolve_service_name(each) for name, each in services.items()}
        self._open: tuple[SkillCall, Any] | None = None
        self._absent: list[SkillResult] = []

    def start(self, call: SkillCall, now_ns: int) -> None:
        self.cancel()
        if (client := self._clients[call.skill]).service_is_ready():
            self._open = call, client.call_async(Trigger.Request())
        else:
            why = f"nothing offers {self._names[call.skill]} as a std_srvs/Trigger"
            self._absent = [SkillResult(call.episode, call.serial, False, why)]

    def results(self, now_ns: int) -> list[SkillResult]:
        if self._open is None or not self._open[1].done():
            absent, self._absent = self._absent, []
            return absent
        (call, future), self._open = self._open, None
        answer = future.result()
        return [SkillResult(call.episode, call.serial, answer.success, answer.message)]

    def cancel(self) -> None:
        if self._open is not None:
            call, future = self._open
            self._clients[call.skill].remove_pending_request(future)
        self._open, self._absent = None, []


class EventTopic:
    """Hears an event's `std_msgs/Bool`, whatever its publishers' QoS.

    No one subscription will do: the weakest may lose a message and gets no latched one, and a
    stronger one hears nothing from a weaker publisher. So there is one for each QoS on offer.
    """

    def __init__(self, node: Node, topic: str, signal: Callable[[bool], None]) -> None:
        self._node, self._topic, self._signal = node, topic, signal
        self._subscriptions = {WEAKEST: self._subscribe(*WEAKEST)}

    def match_publishers(self) -> None:
        """Suit the subscriptions to the publishers that discovery has found by now."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        offered = {WEAKEST, *(offer_of(each.qos_profile) for each in publishers)}
        for qos in offered - self._subscriptions.keys():
            self._subscriptions[qos] = self._subscribe(*qos)
        for qos in self._subscriptions.keys() - offered:
            self._node.destroy_subscription(self._subscriptions.pop(qos))

    def _subscribe(self, reliability: Any, durability: Any) -> Any:
        # With a depth of one, all that hear the same publisher end on its newest message.
        qos = QoSProfile(depth=1, reliability=reliability, durability=durability)
        return self._node.create_subscription(Bool, self._topic, self._on_message, qos)

    def _on_message(self, message: Bool) -> None:
        self._signal(bool(message.data))
