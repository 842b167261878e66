import pytest

from monodepth_ros.conversions.topics import get_camera_info_topic, is_rectified_topic


@pytest.mark.parametrize(
    ('topic', 'info_topic', 'rectified'),
    [
        ('/cam/image_raw', '/cam/camera_info', False),
        ('/cam/image_rect_color/compressed', '/cam/camera_info', True),
        ('/image', '/camera_info', False),
        ('/image_rect/left/image_raw', '/image_rect/left/camera_info', False),
    ],
)
def test_image_topic_determines_info_topic_and_rectification(topic, info_topic, rectified):
    assert get_camera_info_topic(topic) == info_topic
    assert is_rectified_topic(topic) == rectified
