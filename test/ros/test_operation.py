"""The lifecycle, runtime parameter changes, rate limiting, QoS and stale input."""

import time

import numpy as np
import pytest
from builders import PlaneMethod

from monodepth_ros import MonodepthError
from monodepth_ros.ros import main, model_cache

pytest.importorskip('rclpy')

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.qos import ReliabilityPolicy
from ros_rig import to_array
from sensor_msgs.msg import Image


def request_transition(rig, name):
    transition = Transition(id=getattr(Transition, f'TRANSITION_{name.upper()}'))
    return rig.call_service(ChangeState, 'change_state', transition=transition).success


def get_state(rig):
    return rig.call_service(GetState, 'get_state').current_state.label


def test_lifecycle_manager_controls_processing(rig):
    method = PlaneMethod()
    rig.connect_node('ranking', method=method, autostart='false')
    assert get_state(rig) == 'unconfigured'
    assert not request_transition(rig, 'activate')
    assert request_transition(rig, 'configure')
    rig.wait_for_status('inactive', rig.publish_image)
    assert method.call_count == 0
    assert request_transition(rig, 'activate')
    rig.wait_for_message('ranking')
    assert request_transition(rig, 'deactivate')
    rig.wait_until(lambda: not rig.image_publisher.get_subscription_count())
    for name in ('cleanup', 'configure', 'activate'):
        assert request_transition(rig, name)
    rig.wait_for_message('ranking')
    assert request_transition(rig, 'active_shutdown')
    assert get_state(rig) == 'finalized'


def test_failed_configure_succeeds_after_parameter_is_corrected(rig):
    rig.launch_process('depth_node', autostart='false', model='missing.depthmodel', preset='fast')
    assert not request_transition(rig, 'configure')
    assert rig.wait_for_status('missing.depthmodel').level == DiagnosticStatus.ERROR
    assert rig.set_parameters(model='').successful
    assert request_transition(rig, 'configure')


def test_output_parameters_change_while_active(rig):
    rig.connect_node('ranking', 'points')
    assert get_state(rig) == 'active'
    point_count = rig.wait_for_message('points').width
    assert rig.set_parameters(grid='4x3', cloud_stride=2).successful
    assert rig.wait_for_message('ranking').width == 4
    assert rig.wait_for_message('points').width == point_count // 4


def test_rejected_parameter_change_keeps_configuration(rig, tmp_path):
    node = rig.connect_node('points', cloud_stride=2)
    point_count = rig.wait_for_message('points').width
    (tmp_path / 'empty').write_bytes(b'')
    for values, expected_reason in (
        ({'model': str(tmp_path / 'empty')}, 'truncated'),
        ({'preset': 'fsat'}, "did you mean 'fast'"),
        ({'presett': 'fast'}, "did you mean 'preset'"),
        ({'camera': str(tmp_path / 'absent.yaml')}, 'cannot read'),
    ):
        assert expected_reason in rig.set_parameters(**values).reason
    assert rig.wait_for_message('points').width == point_count
    assert node.get_parameter('model').value == ''


def test_model_changes_while_active(rig):
    rig.connect_node('ranking', 'points', grid='4x3')
    point_count = rig.wait_for_message('points').width
    assert rig.set_parameters(preset='fast').successful
    assert 0 < rig.wait_for_message('points').width < point_count // 2
    assert rig.set_parameters(model='rankboost').successful
    rig.wait_for_message('ranking')
    rig.received['points'].clear()
    assert rig.wait_for_message('ranking').width == 4
    assert rig.get_diagnostic_value('method') == 'rankboost'
    assert not rig.received['points']


@pytest.mark.parametrize(
    ('name', 'value', 'message'),
    [
        ('camera_heigth', 1.0, "did you mean 'camera_height'"),
        ('preset', 'acurate', "did you mean 'accurate'"),
        ('qos_overrides.{topic}.publisher.reliability', 'besteffort', "mean 'best_effort'"),
        ('qos_overrides.{topic}.publisher.reliabilty', 'reliable', r"mean '.*\.reliability'"),
    ],
)
def test_typo_is_rejected_with_nearest_name(rig, name, value, message):
    with pytest.raises(MonodepthError, match=message):
        rig.start_node(**{name.format(topic=f'{rig.namespace}/depth/image'): value})


def test_parameters_of_other_nodes_only_give_warning(rig, capfd):
    rig.start_node(wheel_radius=0.1, loop='false')
    assert 'unknown parameters: wheel_radius\n' in capfd.readouterr().err.replace('\x1b[0m', '')


def test_qos_overrides_take_precedence(rig):
    output_topic = f'{rig.namespace}/depth/image'
    input_topic = f'{rig.namespace}/cam/image_raw'
    overrides = {
        f'qos_overrides.{output_topic}.publisher.reliability': 'best_effort',
        f'qos_overrides.{input_topic}.subscription.reliability': 'best_effort',
    }
    rig.connect_node('ranking', **overrides)
    rig.wait_for_message('ranking', rig.publish_small_image)
    (publisher,) = rig.node.get_publishers_info_by_topic(output_topic)
    (subscription,) = rig.node.get_subscriptions_info_by_topic(input_topic)
    assert publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
    assert subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_each_image_is_inferred_once(rig):
    method = PlaneMethod()
    rig.connect_node('ranking', method=method)
    rig.wait_for_message('ranking')
    rig.wait_for_output('ranking', rig.publish_image())
    method.call_count = 0
    for _ in range(2):
        rig.wait_for_output('ranking', rig.publish_image())
    rig.wait_for_status('')
    assert method.call_count == 2


def test_max_rate_limits_inference(rig):
    method = PlaneMethod()
    rig.connect_node('ranking', method=method)
    rig.wait_for_message('ranking')
    assert rig.set_parameters(max_rate=4).successful
    method.call_count = 0
    start_s = time.monotonic()
    for _ in range(30):
        rig.publish_image()
        rig.spin(1 / 30)
    assert 2 <= method.call_count <= 4 * (time.monotonic() - start_s) + 2


def test_stale_input_is_diagnosed(rig):
    def publish_old_image():
        image = rig.build_image()
        image.header.stamp.sec -= 60
        rig.publish_image(image)

    rig.connect_node('ranking')
    rig.wait_for_message('ranking')
    repeated = rig.build_image()
    status = rig.wait_for_status('same stamp', lambda: rig.publish_image(repeated))
    assert status.level == DiagnosticStatus.WARN
    assert 'use_sim_time' in rig.wait_for_status('over 2 s old', publish_old_image).message
    assert rig.wait_for_status('no images are received').level == DiagnosticStatus.ERROR
    assert rig.wait_for_status('running', rig.publish_image).level == DiagnosticStatus.OK


def test_cameras_share_model_and_have_separate_outputs(rig, monkeypatch):
    loaded_methods = []
    load_method = model_cache.load_method

    def load_and_record(*arguments):
        loaded_methods.append(load_method(*arguments))
        return loaded_methods[-1]

    def publish_images():
        for name, image in images.items():
            publishers[name].publish(rig.build_image(image))

    monkeypatch.setattr(model_cache, 'load_method', load_and_record)
    images = {'front': rig.sample_image[::2, ::2], 'rear': rig.sample_image[::4, ::4]}
    for node in main.create_camera_nodes([f'{rig.namespace}/{name}/image_raw' for name in images]):
        rig.executor.add_node(node)
    publishers = {name: rig.node.create_publisher(Image, f'{name}/image_raw', 5) for name in images}
    outputs = {name: rig.collect_messages(Image, f'{name}/depth/color') for name in images}
    rig.wait_until(lambda: all(outputs.values()), publish_images)
    for name, image in images.items():
        assert np.array_equal(to_array(outputs[name][-1], 'u1'), image)
    assert len(loaded_methods) == 1


def test_cameras_in_one_namespace_are_rejected():
    with pytest.raises(MonodepthError, match='its own namespace'):
        main.create_camera_nodes(['/cam/left', '/cam/right/compressed'])
