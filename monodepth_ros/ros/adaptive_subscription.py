"""A subscription whose message type and QoS follow the topic's publishers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from monodepth_ros.ros.graph import find_input_topics
from monodepth_ros.ros.qos import QosOverrides

RawCallback = Callable[[Any, bytes], None]
"""Gets the message type and the serialized message, so a dropped one is never deserialized."""


@dataclass(frozen=True)
class SubscriptionConfig:
    message_type: Any
    reliable: bool = True
    latched: bool = False

    def __str__(self) -> str:
        reliability = 'reliable' if self.reliable else 'best_effort'
        durability = 'transient_local' if self.latched else 'volatile'
        type_name = self.message_type.__name__
        return f'type={type_name} reliability={reliability} durability={durability}'


class AdaptiveQosSubscription:
    """Reliable if every publisher is, because Fast DDS loses most large best-effort messages.

    The first of `message_types` is used until a publisher is discovered.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        message_types: Sequence[Any],
        callback: RawCallback,
        queue_depth: int = 1,
    ) -> None:
        self._node = node
        self._unresolved_topic = topic
        self._types_by_name = {_get_type_name(cls): cls for cls in message_types}
        self._callback = callback
        self._queue_depth = queue_depth
        self._overrides = QosOverrides.declare(node, topic, 'subscription')
        self._config = SubscriptionConfig(message_types[0])
        self._subscription: Any = None
        self._unsupported_types: list[str] = []
        self.topic: str = node.resolve_topic_name(topic)
        self.publisher_count = 0

    @property
    def is_open(self) -> bool:
        return self._subscription is not None

    @property
    def is_best_effort(self) -> bool:
        best_effort = ReliabilityPolicy.BEST_EFFORT
        return self.is_open and self._subscription.qos_profile.reliability == best_effort

    def find_alternative_topics(self) -> list[str]:
        return find_input_topics(self._node, self._types_by_name)

    def describe_type_mismatch(self) -> str | None:
        """Return None unless the topic is published, and only with unsupported types."""
        if not self._unsupported_types:
            return None
        actual = ', '.join(self._unsupported_types)
        expected = ' or '.join(self._types_by_name)
        return f'{self.topic} has the type {actual}, expected {expected}'

    def refresh(self, enabled: bool) -> None:
        """Match the current publishers. Unless `enabled`, unsubscribe, so they send nothing."""
        config = self._query_publishers() or self._config
        # Fast DDS raises on a second type for a topic that this process already uses.
        enabled = enabled and not self._unsupported_types
        if self.is_open and (config != self._config or not enabled):
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
        if config != self._config:
            self._config = config
            self._node.get_logger().info(f'Discovered publisher: topic={self.topic} {config}')
        if enabled and not self.is_open:
            self._subscription = self._node.create_subscription(
                config.message_type,
                self._unresolved_topic,
                lambda data: self._callback(config.message_type, data),
                self._overrides.create_profile(self._queue_depth, config.reliable, config.latched),
                raw=True,
            )

    def _query_publishers(self) -> SubscriptionConfig | None:
        """Update the publisher count and types. Return a configuration that matches them all."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        supported = [info for info in publishers if info.topic_type in self._types_by_name]
        self.publisher_count = len(supported)
        if not supported:
            self._unsupported_types = sorted({info.topic_type for info in publishers})
            return None
        self._unsupported_types = []
        profiles = [info.qos_profile for info in supported]
        return SubscriptionConfig(
            self._types_by_name[supported[-1].topic_type],
            reliable=all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles),
            latched=all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles),
        )


def _get_type_name(message_type: Any) -> str:
    package = message_type.__module__.partition('.')[0]
    return f'{package}/msg/{message_type.__name__}'
