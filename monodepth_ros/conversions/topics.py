"""The topic naming conventions of image_transport."""

IMAGE_MESSAGE_TYPES = ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage')
VIDEO_TRANSPORTS = ('/ffmpeg', '/foxglove', '/h264', '/theora')
TRANSPORTS = ('/compressed', '/compressedDepth', '/zstd', *VIDEO_TRANSPORTS)
"""In order of preference, after the raw topic."""


def get_base_topic(topic: str) -> str:
    """Return `topic` without its transport suffix."""
    namespace, _, leaf = topic.rpartition('/')
    return namespace if f'/{leaf}' in TRANSPORTS and namespace else topic


def get_transport_rank(topic: str) -> int:
    """Return 0 for a raw topic, and a higher value for a less preferred transport."""
    return ('', *TRANSPORTS).index(topic.removeprefix(get_base_topic(topic)))


def get_camera_info_topic(image_topic: str) -> str:
    return get_base_topic(image_topic).rpartition('/')[0] + '/camera_info'


def is_rectified_topic(image_topic: str) -> bool:
    return get_base_topic(image_topic).rpartition('/')[2].startswith('image_rect')
