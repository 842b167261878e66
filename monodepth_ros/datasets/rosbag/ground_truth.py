"""Ground truth for a bag's images, from a depth camera or a lidar."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

from monodepth_ros.config import GroundTruthSettings
from monodepth_ros.conversions.common import get_frame_id, get_stamp_ns
from monodepth_ros.conversions.depth import MILLIMETERS_PER_METER, decode_depth
from monodepth_ros.conversions.lidar import decode_lidar_points
from monodepth_ros.conversions.topics import IMAGE_MESSAGE_TYPES, is_rectified_topic
from monodepth_ros.datasets.frame import DepthSource, Unavailable
from monodepth_ros.datasets.rosbag import realsense
from monodepth_ros.datasets.rosbag.reader import BagReader, RecordedMessage
from monodepth_ros.datasets.rosbag.synchronization import CameraInfoReader, TopicCursor
from monodepth_ros.datasets.rosbag.tf_buffer import TransformBuffer
from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import Calibration
from monodepth_ros.geometry.camera import Camera
from monodepth_ros.geometry.projection import points_to_depth_image, register_depth
from monodepth_ros.geometry.rectification import Rectifier, get_cached_rectifier
from monodepth_ros.sensors.synchronization import find_nearest
from monodepth_ros.utils.arrays import FloatArray


@dataclass(frozen=True)
class AlignedDepthMessage:
    """A depth image that is aligned with the unrectified color image."""

    message: Any
    units_per_meter: float

    def load(self, rectifier: Rectifier) -> FloatArray:
        return rectifier.rectify_depth(decode_depth(self.message, self.units_per_meter))


@dataclass(frozen=True)
class DepthCameraMessage:
    """A depth image with its own calibration. `load` registers it to the color camera."""

    message: Any
    units_per_meter: float
    calibration: Calibration
    rectified: bool
    sensor_to_camera: FloatArray

    def load(self, rectifier: Rectifier) -> FloatArray:
        depth = decode_depth(self.message, self.units_per_meter)
        height, width = depth.shape
        depth_rectifier = get_cached_rectifier(self.calibration, width, height, self.rectified)
        registered = register_depth(
            depth_rectifier.rectify_depth(depth),
            _require_camera(depth_rectifier),
            self.sensor_to_camera,
            _require_camera(rectifier),
        )
        return rectifier.mask_invalid_pixels(registered)


@dataclass(frozen=True)
class LidarMessage:
    """A PointCloud2 or LaserScan. `load` projects it into the color image."""

    message: Any
    sensor_to_camera: FloatArray

    def load(self, rectifier: Rectifier) -> FloatArray:
        points = decode_lidar_points(self.message)
        depth = points_to_depth_image(points, self.sensor_to_camera, _require_camera(rectifier))
        return rectifier.mask_invalid_pixels(depth)


class GroundTruthReader:
    """Matches the messages of `topic` to images. `sensor_to_camera` replaces `transforms`."""

    def __init__(
        self,
        bag: BagReader,
        topic: str,
        settings: GroundTruthSettings,
        transforms: TransformBuffer,
        sensor_to_camera: FloatArray | None,
    ) -> None:
        self._topic = topic
        self._settings = settings
        self._transforms = transforms
        self._sensor_to_camera = sensor_to_camera
        self._warnings = bag.warnings
        self._cursor = TopicCursor(bag, topic)
        self._neighbors: deque[Any] = deque(maxlen=2)
        self._has_matches = False
        units_record = next(bag.read_messages([realsense.get_depth_units_topic(topic) or '']), None)
        self._recorded_meters_per_unit = float(units_record.message.data) if units_record else 0.0
        is_image = bag.topics[topic].message_type in IMAGE_MESSAGE_TYPES
        self._info_reader = CameraInfoReader(bag, topic) if is_image else None

    def read_ground_truth(self, image: RecordedMessage) -> DepthSource | Unavailable | None:
        """Return None if no message is within `max_gap`. Call this in recording order."""
        self._neighbors.extend(self._cursor.read_past_image(image))
        neighbors = sorted(self._neighbors, key=get_stamp_ns)
        message = find_nearest(neighbors, image.stamp_ns, get_stamp_ns)
        max_gap_ns = self._settings.max_gap * 1e9
        if message is None or abs(get_stamp_ns(message) - image.stamp_ns) > max_gap_ns:
            return None
        self._has_matches = True
        try:
            return self._make_depth_source(message, image)
        except MonodepthError as error:
            return Unavailable(str(error))

    def warn_if_unmatched(self) -> None:
        if not self._has_matches:
            self._warnings.add(
                f'no message on {self._topic} is stamped within {self._settings.max_gap} s of an '
                'image; check that the sensors share a clock, or raise --max-gap'
            )

    def _make_depth_source(self, message: Any, image: RecordedMessage) -> DepthSource:
        if self._info_reader is None:
            return LidarMessage(message, self._get_sensor_to_camera(message, image))
        units_per_meter = self._get_units_per_meter(message)
        record = RecordedMessage(image.receive_time_ns, message)
        if calibration := self._info_reader.read_calibration(record):
            transform = self._get_sensor_to_camera(message, image)
            rectified = is_rectified_topic(self._topic)
            return DepthCameraMessage(message, units_per_meter, calibration, rectified, transform)
        if get_frame_id(message) != get_frame_id(image.message):
            raise MonodepthError(
                f"{self._topic} is in the frame {get_frame_id(message)!r}, not the camera's, and "
                f'registering it needs a calibration on {self._info_reader.topic}'
            )
        return AlignedDepthMessage(message, units_per_meter)

    def _get_sensor_to_camera(self, message: Any, image: RecordedMessage) -> FloatArray:
        if self._sensor_to_camera is not None:
            return self._sensor_to_camera
        return self._transforms.lookup_transform(
            get_frame_id(image.message),
            image.stamp_ns,
            get_frame_id(message),
            get_stamp_ns(message),
        )

    def _get_units_per_meter(self, message: Any) -> float:
        if self._settings.depth_scale:
            return self._settings.depth_scale
        meters_per_unit = getattr(message, 'depth_units', 0) or self._recorded_meters_per_unit
        return 1 / meters_per_unit if meters_per_unit > 0 else MILLIMETERS_PER_METER


def _require_camera(rectifier: Rectifier) -> Camera:
    if rectifier.camera is None:
        raise MonodepthError('projecting the ground truth into the image needs --camera or --fov')
    return rectifier.camera
