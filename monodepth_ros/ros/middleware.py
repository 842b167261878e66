"""DDS configuration: transport settings, troubleshooting hints and loopback isolation."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

DISCOVERY_ENV_VARS = (
    'ROS_STATIC_PEERS',
    'ROS_DISCOVERY_SERVER',
    'FASTRTPS_DEFAULT_PROFILES_FILE',
    'FASTDDS_DEFAULT_PROFILES_FILE',
    'CYCLONEDDS_URI',
)
ISOLATED_DOMAIN_IDS = range(43, 101)

# Prefixes of RMW implementation identifiers.
FAST_DDS = 'rmw_fastrtps'
CYCLONE_DDS = 'rmw_cyclonedds'
ZENOH = 'rmw_zenoh'

FAST_DDS_2_DISTROS = ('humble', 'iron', 'jazzy')
FAST_DDS_2_PROFILE_ENV_VAR = 'FASTRTPS_DEFAULT_PROFILES_FILE'
PROFILE_ENV_VAR = 'FASTDDS_DEFAULT_PROFILES_FILE'
"""Fast DDS 2 ignores this one, and later versions warn about the other."""

TRANSPORT_ENV_VARS = (*DISCOVERY_ENV_VARS, 'FASTDDS_BUILTIN_TRANSPORTS', 'ROS_LOCALHOST_ONLY')
BUFFER_HINTS = {
    FAST_DDS: (
        "enlarge the camera's Fast DDS shared-memory segment: set "
        f'{PROFILE_ENV_VAR} ({FAST_DDS_2_PROFILE_ENV_VAR} before Kilted) to '
        'config/fastdds_large_images.xml'
    ),
    CYCLONE_DDS: (
        "enlarge Cyclone DDS's receive buffer: raise the sysctl net.core.rmem_max, and "
        'SocketReceiveBufferSize in CYCLONEDDS_URI'
    ),
    ZENOH: (
        'enable Zenoh shared memory for the camera and this node: '
        "ZENOH_CONFIG_OVERRIDE='transport/shared_memory/enabled=true'"
    ),
}


def isolate_ros_graph() -> None:
    """Before `rclpy.init`, confine this process and its children to a loopback-only domain."""
    for name in DISCOVERY_ENV_VARS:
        os.environ.pop(name, None)
    if 'zenoh' in os.environ.get('RMW_IMPLEMENTATION', ''):
        # rmw_zenoh ignores the discovery range and needs a router, so the default RMW is used.
        del os.environ['RMW_IMPLEMENTATION']
    current_id = os.environ.get('ROS_DOMAIN_ID')
    domain_ids = [str(number) for number in ISOLATED_DOMAIN_IDS if str(number) != current_id]
    os.environ['ROS_DOMAIN_ID'] = domain_ids[os.getpid() % len(domain_ids)]
    os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
    if os.environ.get('ROS_DISTRO') == 'humble':
        os.environ['ROS_LOCALHOST_ONLY'] = '1'


def get_image_loss_hint(rmw_identifier: str) -> str:
    hints = ['Make the camera publish reliably', 'subscribe to its /compressed topic']
    hints += [hint for prefix, hint in BUFFER_HINTS.items() if rmw_identifier.startswith(prefix)]
    return (
        'large best-effort messages overflow the transport buffers. '
        f'{", ".join(hints[:-1])}, or {hints[-1]}'
    )


def get_discovery_hint(rmw_identifier: str) -> str:
    """Return what to check when no camera is visible in the ROS graph."""
    if rmw_identifier.startswith(ZENOH):
        return 'check that a Zenoh router is running (ros2 run rmw_zenoh_cpp rmw_zenohd)'
    return f'check that the camera runs with the same ROS_DOMAIN_ID and with {rmw_identifier}'


def get_transport_environment(environment: Mapping[str, str], profile: Path) -> dict[str, str]:
    """Return the environment variable that selects the Fast DDS `profile`.

    Empty for another RMW implementation, and if the user has configured the transport or restricted
    the discovery range, because the profile enables UDP on every interface.
    """
    uses_fast_dds = (environment.get('RMW_IMPLEMENTATION') or FAST_DDS).startswith(FAST_DDS)
    is_configured = any(environment.get(name, '') not in ('', '0') for name in TRANSPORT_ENV_VARS)
    is_restricted = environment.get('ROS_AUTOMATIC_DISCOVERY_RANGE', '') not in ('', 'SUBNET')
    has_default_profile = any(Path().glob('DEFAULT_FAST*_PROFILES.xml'))
    if not uses_fast_dds or is_configured or is_restricted or has_default_profile:
        return {}
    is_version_2 = environment.get('ROS_DISTRO') in FAST_DDS_2_DISTROS
    return {FAST_DDS_2_PROFILE_ENV_VAR if is_version_2 else PROFILE_ENV_VAR: str(profile)}
