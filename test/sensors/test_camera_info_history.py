"""Selection of an image's CameraInfo. A `label` attribute identifies each message."""

import threading
from types import SimpleNamespace

import pytest

from monodepth_ros.sensors import camera_info_history
from monodepth_ros.sensors.camera_info_history import CameraInfoHistory

VGA = (640, 480)
HD = (1280, 720)
SECOND_NS = 10**9


def create_info(label, seconds, size=VGA):
    header = SimpleNamespace(stamp=SimpleNamespace(sec=seconds, nanosec=0))
    return SimpleNamespace(label=label, header=header, width=size[0], height=size[1])


def create_history(*infos, interval_s=0):
    history = CameraInfoHistory()
    for index, info in enumerate(infos):
        history.add_message(info, receive_time_ns=index * interval_s * SECOND_NS)
    return history


def select_label(history, seconds, size=VGA, receive_time_s=0):
    return history.select_message(seconds * SECOND_NS, receive_time_s * SECOND_NS, size).label


@pytest.mark.parametrize(('seconds', 'expected'), [(7, 'a'), (9, 'a'), (10, 'b'), (99, 'b')])
def test_image_gets_latest_camera_info_before_it(seconds, expected):
    history = create_history(create_info('a', 8), create_info('b', 10))
    assert select_label(history, seconds) == expected


@pytest.mark.parametrize('stamps', [(0, 0), (7, 7), (0, 10**9), (7, -500)])
@pytest.mark.parametrize(('receive_time_s', 'expected'), [(1, 'a'), (2, 'b')])
def test_constant_or_foreign_stamps_apply_by_receive_time(stamps, receive_time_s, expected):
    history = create_history(create_info('a', stamps[0]), create_info('b', stamps[1]), interval_s=2)
    assert select_label(history, 7, receive_time_s=receive_time_s) == expected


@pytest.mark.parametrize('seconds', [3, 150])
def test_recording_with_earlier_clock_never_gets_previous_recordings_camera_info(seconds):
    first_recording = create_info('first', 1), create_info('first', 100)
    history = create_history(*first_recording, create_info('second', 5))
    assert select_label(history, seconds) == 'second'


@pytest.mark.parametrize(('interval_s', 'expected'), [(0, 'hd'), (10, 'vga')])
def test_camera_info_of_new_size_applies_when_received_just_after_its_image(interval_s, expected):
    infos = create_info('vga', 5), create_info('hd', 10, HD)
    assert select_label(create_history(*infos, interval_s=interval_s), 9, HD) == expected


@pytest.mark.parametrize(('seconds', 'expected'), [(4, True), (5, False)])
def test_history_extends_past_earlier_images_only(seconds, expected):
    history = create_history(create_info('a', 5))
    assert history.extends_past_image(seconds * SECOND_NS, 0) == expected


def test_image_waits_for_paired_camera_info_published_after_it(monkeypatch):
    monkeypatch.setattr(camera_info_history, 'PAIRED_TIMEOUT_S', 30)
    history = create_history(create_info('a', 1))
    history.wait_for_message(SECOND_NS, VGA)
    select_label(history, 1)
    threading.Timer(0.05, history.add_message, [create_info('b', 2), 0]).start()
    history.wait_for_message(2 * SECOND_NS, VGA)
    assert select_label(history, 2) == 'b'
