"""Quality of service, which ``qos_overrides.TOPIC.publisher`` and ``.subscription`` can change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy

from monodepth_ros.ros.parameters import declare_options
from monodepth_ros.utils.options import Options, option

OUTPUT_QUEUE_DEPTH = 5


@dataclass(frozen=True)
class QosOverrides(Options):
    """Unlike rclpy's overrides, these leave ``auto`` policies free to follow the publisher."""

    reliability: str = option(
        'auto', 'QoS reliability policy.', choices=('auto', 'reliable', 'best_effort')
    )
    durability: str = option(
        'auto', 'QoS durability policy.', choices=('auto', 'volatile', 'transient_local')
    )
    history: str = option('keep_last', 'QoS history policy.', choices=('keep_last', 'keep_all'))
    depth: int = option(0, "Queue depth in messages; 0 is the node's default.", high=10_000)

    @classmethod
    def declare(cls, node: Node, topic: str, role: str) -> QosOverrides:
        return declare_options(node, cls, f'qos_overrides.{node.resolve_topic_name(topic)}.{role}.')

    def create_profile(
        self, depth: int, reliable: bool = True, latched: bool = False
    ) -> QoSProfile:
        """Return a profile with the arguments as defaults for the policies not overridden."""
        reliability = 'reliable' if reliable else 'best_effort'
        durability = 'transient_local' if latched else 'volatile'
        return QoSProfile(
            history=HistoryPolicy[self.history.upper()],
            depth=self.depth or depth,
            reliability=ReliabilityPolicy[self.reliability.replace('auto', reliability).upper()],
            durability=DurabilityPolicy[self.durability.replace('auto', durability).upper()],
        )


def create_output_publisher(node: Node, message_type: Any, topic: str) -> Any:
    qos = QosOverrides.declare(node, topic, 'publisher').create_profile(OUTPUT_QUEUE_DEPTH)
    return node.create_publisher(message_type, topic, qos)
