"""The `camera`, `fov` and `rectified` settings, which override an input's own camera model."""

from __future__ import annotations

from dataclasses import dataclass, replace

from monodepth_ros.config import CameraSettings
from monodepth_ros.datasets.base import WarningLog
from monodepth_ros.datasets.frame import Frame
from monodepth_ros.errors import CalibrationError
from monodepth_ros.geometry.calibration import Calibration, CameraModel, FieldOfView
from monodepth_ros.geometry.calibration_files import read_calibration
from monodepth_ros.utils.arrays import ImageArray


class CameraOverride:
    def __init__(self, settings: CameraSettings) -> None:
        self._rectified = settings.rectified
        self.camera_model: CameraModel | None = FieldOfView(settings.fov) if settings.fov else None
        if settings.camera:
            self.camera_model = read_calibration(settings.camera)

    def resolve_rectified(self, default: bool) -> bool:
        """Return the `rectified` setting, or `default` if that is auto."""
        return default if self._rectified == 'auto' else self._rectified == 'true'

    def apply_to_frame(self, frame: Frame, warnings: WarningLog) -> Frame:
        """Override the frame's camera model, and remove an implausible calibration.

        A removed or rescaled calibration is reported in `warnings`.
        """
        camera_model = self.camera_model or frame.camera_model
        image = frame.image
        if isinstance(camera_model, Calibration):
            try:
                camera_model.check_plausibility()
            except CalibrationError as error:
                warnings.add(f'the camera is treated as uncalibrated: {error}')
                camera_model = None
            else:
                image = SizeCheckedImage(frame, camera_model, warnings)
        rectified = self.resolve_rectified(frame.rectified)
        return replace(frame, image=image, camera_model=camera_model, rectified=rectified)


@dataclass(frozen=True)
class SizeCheckedImage:
    """The image of `frame`. Loading it warns if `calibration` is for another image size."""

    frame: Frame
    calibration: Calibration
    warnings: WarningLog

    def load(self) -> ImageArray:
        image = self.frame.load_image()
        if message := self.calibration.describe_rescaling(image.shape[1], image.shape[0]):
            self.warnings.add(message)
        return image
