"""Timestamps, frame IDs and poses from the fields that ROS messages share."""

from __future__ import annotations

from typing import Any


def get_stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def get_frame_id(message: Any) -> str:
    """Return header.frame_id without the leading slash that ROS 1 allowed."""
    return str(message.header.frame_id).lstrip('/')


def get_pose_values(translation: Any, rotation: Any) -> tuple[float, ...]:
    """Return x, y, z of `translation`, then x, y, z, w of the quaternion `rotation`."""
    return (
        translation.x,
        translation.y,
        translation.z,
        rotation.x,
        rotation.y,
        rotation.z,
        rotation.w,
    )
