"""Inputs and commands that the training tests share."""

import bag_builders as make
from builders import TINY_TRAINING_FLAGS

from monodepth_ros.datasets.factory import open_dataset


def create_train_command(dataset_path, model_path, *options):
    """Return the arguments that train a tiny neural model."""
    paths = [dataset_path, '--out', model_path]
    return ['train', 'neural', *map(str, [*paths, *TINY_TRAINING_FLAGS, *options])]


def write_bag(bag_path, rgbd_directory, *, with_depth=True):
    """Record the frames of `rgbd_directory` at 1 Hz."""
    with make.open_bag_recorder(bag_path) as record:
        for index, frame in enumerate(open_dataset(rgbd_directory)):
            sample = frame.load()
            stamp = make.to_stamp_ns(index + 1)
            record('/cam/camera_info', make.build_camera_info(frame.camera_model, stamp))
            record('/cam/image_raw', make.build_image(sample.image, stamp))
            if with_depth:
                record('/depth', make.build_image(sample.ground_truth, stamp, encoding='32FC1'))
    return bag_path
