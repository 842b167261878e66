"""The conventions of bags that the RealSense Viewer and SDK record.

A stream such as ``/device_0/sensor_0/Depth_0`` has its images on ``image/data``. In a ROS 1 bag,
its CameraInfo is on ``info/camera_info`` and its extrinsics are on ``tf/N``.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import Any

STREAM_TOPIC = re.compile(
    r'(?P<stream>(?P<sensor>(?P<device>/device_\d+)/sensor_\d+)/(?P<type>[^/]+)_\d+)/(?P<leaf>.+)'
)
EXTRINSICS_TYPE = 'geometry_msgs/msg/Transform'
DEPTH_UNITS = struct.Struct('<f')
FRAME_ID_SLICE = slice(12, 17)
VERSION_WITH_DEPTH_UNITS = b'\x01\x00\x00\x001'
"""The SDK stores a version in ``frame_id``. Version "1" appends DEPTH_UNITS to every Image."""

DISTORTION_MODELS = {
    'Brown Conrady': 'plumb_bob',
    'Modified Brown Conrady': 'plumb_bob',
    'Inverse Brown Conrady': 'plumb_bob',
    'Kannala Brandt4': 'equidistant',
    'None': 'plumb_bob',
}
"""The ROS model that the SDK's own ROS 2 writer substitutes for each name."""


def deserialize_ros1(
    deserialize: Callable[[bytes, str], Any], data: bytes, message_type: str, topic: str
) -> Any:
    """Deserialize `data`, converting a RealSense stream's message to the ROS conventions."""
    if not (match := STREAM_TOPIC.fullmatch(topic)):
        return deserialize(data, message_type)
    if match['leaf'] == 'image/data' and data[FRAME_ID_SLICE] == VERSION_WITH_DEPTH_UNITS:
        message = deserialize(data[: -DEPTH_UNITS.size], message_type)
        (message.depth_units,) = DEPTH_UNITS.unpack(data[-DEPTH_UNITS.size :])
    else:
        message = deserialize(data, message_type)
    if hasattr(message, 'header'):
        message.header.frame_id = match['stream']
    if model := getattr(message, 'distortion_model', None):
        message.distortion_model = DISTORTION_MODELS.get(model, model)
    return message


def get_stream_type(topic: str) -> str | None:
    """Return "Depth", "Color", "Infrared" and so on, or None if `topic` is another topic."""
    match = STREAM_TOPIC.fullmatch(topic)
    return match['type'] if match else None


def normalize_infrared_encoding(message: Any, topic: str) -> None:
    """Relabel a 16-bit infrared image as mono16. The SDK uses 16UC1, which ROS uses for depth."""
    if getattr(message, 'encoding', '') == '16UC1' and get_stream_type(topic) == 'Infrared':
        message.encoding = 'mono16'


def get_ros1_info_topic(image_topic: str) -> str | None:
    match = STREAM_TOPIC.fullmatch(image_topic)
    return f'{match["stream"]}/info/camera_info' if match else None


def get_depth_units_topic(image_topic: str) -> str | None:
    """Return the topic of the sensor's option that holds the meters per depth unit."""
    match = STREAM_TOPIC.fullmatch(image_topic)
    return f'{match["sensor"]}/option/Depth_Units/value' if match else None


def parse_extrinsics_topic(topic: str) -> tuple[str, str] | None:
    """Return the stream's frame and the reference frame that the Transform maps into it."""
    match = STREAM_TOPIC.fullmatch(topic)
    if not match or not match['leaf'].startswith('tf/'):
        return None
    return match['stream'].lstrip('/'), f'{match["device"]}/{match["leaf"]}'.lstrip('/')
