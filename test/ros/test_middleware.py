import os
from pathlib import Path

import pytest

from monodepth_ros.ros.middleware import (
    get_discovery_hint,
    get_image_loss_hint,
    get_transport_environment,
    isolate_ros_graph,
)

PROFILE = Path('/share/profile.xml')
RMW_TERMS = ('FASTDDS_DEFAULT_PROFILES_FILE', 'net.core.rmem_max', 'ZENOH_CONFIG_OVERRIDE')


@pytest.mark.parametrize(
    ('rmw', 'expected'),
    [
        ('rmw_fastrtps_cpp', ['FASTDDS_DEFAULT_PROFILES_FILE']),
        ('rmw_fastrtps_dynamic_cpp', ['FASTDDS_DEFAULT_PROFILES_FILE']),
        ('rmw_cyclonedds_cpp', ['net.core.rmem_max']),
        ('rmw_zenoh_cpp', ['ZENOH_CONFIG_OVERRIDE']),
        ('rmw_connextdds', []),
    ],
)
def test_image_loss_hint_names_only_settings_of_rmw_in_use(rmw, expected):
    assert [term for term in RMW_TERMS if term in get_image_loss_hint(rmw)] == expected


@pytest.mark.parametrize(
    ('rmw', 'expected'), [('rmw_zenoh_cpp', True), ('rmw_cyclonedds_cpp', False)]
)
def test_discovery_hint_names_router_only_for_zenoh(rmw, expected):
    assert ('rmw_zenohd' in get_discovery_hint(rmw)) == expected


@pytest.mark.parametrize(
    'environment',
    [
        {},
        {'RMW_IMPLEMENTATION': 'rmw_fastrtps_cpp'},
        {'ROS_LOCALHOST_ONLY': '0', 'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SUBNET'},
    ],
)
def test_profile_is_selected_for_default_transport(environment):
    assert list(get_transport_environment(environment, PROFILE).values()) == ['/share/profile.xml']


@pytest.mark.parametrize(
    ('distro', 'expected'),
    [
        ('humble', 'FASTRTPS_DEFAULT_PROFILES_FILE'),
        ('jazzy', 'FASTRTPS_DEFAULT_PROFILES_FILE'),
        ('kilted', 'FASTDDS_DEFAULT_PROFILES_FILE'),
        ('lyrical', 'FASTDDS_DEFAULT_PROFILES_FILE'),
    ],
)
def test_profile_variable_matches_distro(distro, expected):
    assert list(get_transport_environment({'ROS_DISTRO': distro}, PROFILE)) == [expected]


@pytest.mark.parametrize(
    ('name', 'value'),
    [
        ('RMW_IMPLEMENTATION', 'rmw_cyclonedds_cpp'),
        ('RMW_IMPLEMENTATION', 'rmw_zenoh_cpp'),
        ('FASTDDS_DEFAULT_PROFILES_FILE', 'own.xml'),
        ('FASTRTPS_DEFAULT_PROFILES_FILE', 'own.xml'),
        ('FASTDDS_BUILTIN_TRANSPORTS', 'LARGE_DATA'),
        ('ROS_LOCALHOST_ONLY', '1'),
        ('ROS_AUTOMATIC_DISCOVERY_RANGE', 'LOCALHOST'),
    ],
)
def test_profile_is_not_selected_over_user_configuration(name, value):
    assert get_transport_environment({name: value}, PROFILE) == {}


def test_profile_is_not_selected_over_default_profile_in_working_directory(tmp_path, monkeypatch):
    (tmp_path / 'DEFAULT_FASTDDS_PROFILES.xml').touch()
    monkeypatch.chdir(tmp_path)
    assert get_transport_environment({}, PROFILE) == {}


@pytest.mark.parametrize(
    ('rmw', 'expected'), [('rmw_zenoh_cpp', None), ('rmw_cyclonedds_cpp', 'rmw_cyclonedds_cpp')]
)
def test_isolated_graph_replaces_only_zenoh_with_default_rmw(monkeypatch, rmw, expected):
    environment = {'RMW_IMPLEMENTATION': rmw}
    with monkeypatch.context() as patch:
        patch.setattr(os, 'environ', environment)
        isolate_ros_graph()
    assert environment.get('RMW_IMPLEMENTATION') == expected
