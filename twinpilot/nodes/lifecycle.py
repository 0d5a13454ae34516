"""Answers the two questions by which Nav2's tools find out whether a part of it is up."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from rclpy.node import Node
from std_srvs.srv import Trigger


def offer_lifecycle(
    node: Node, get_state: str, is_active: str, is_ready: Callable[[], bool]
) -> list[Any]:
    """Offer the services, and return them.

    `nav2_simple_commander` asks for the state until it is active. RViz's panel asks the manager
    only once, and offers no "Cancel" after a no, so that one always says yes.
    """

    def on_get_state(_: Any, response: Any) -> Any:
        active = State(id=State.PRIMARY_STATE_ACTIVE, label="active")
        inactive = State(id=State.PRIMARY_STATE_INACTIVE, label="inactive")
        response.current_state = active if is_ready() else inactive
        return response

    return [
        node.create_service(GetState, get_state, on_get_state),
        node.create_service(Trigger, is_active, lambda *_: Trigger.Response(success=True)),
    ]
