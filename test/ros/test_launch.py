"""Runs where ROS 2's own launch is installed, and this package is built and sourced."""

import os
import signal
import subprocess

import pytest
from builders import write_image

pytest.importorskip('launch_ros')
packages = pytest.importorskip('ament_index_python.packages')
if 'monodepth_ros' not in packages.get_packages_with_prefixes():
    pytest.skip('the package is not built and sourced', allow_module_level=True)

LAUNCH = ['ros2', 'launch', 'monodepth_ros', 'depth.launch.py']
PARENT_LAUNCH_FILE = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, LogInfo
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace
from launch_ros.substitutions import FindPackageShare

DEPTH = PythonLaunchDescriptionSource(
    [FindPackageShare('monodepth_ros'), '/launch/depth.launch.py']
)
ROBOT = LaunchConfiguration('robot')
PHOTO = LaunchConfiguration('photo')

def generate_launch_description():
    return LaunchDescription([%s])
"""
ISOLATED_INCLUDE = """
GroupAction(
    [IncludeLaunchDescription(DEPTH)],
    forwarding=False,
    launch_configurations={'namespace': ROBOT, 'source': PHOTO},
)"""
CLEARING_INCLUDE = """
GroupAction([
    PushRosNamespace(ROBOT),
    IncludeLaunchDescription(
        DEPTH,
        launch_arguments={'source': PHOTO, 'model': '', 'camera': '', 'params_file': ''}.items(),
    ),
])"""


def run_until(rig, command, condition):
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            return rig.wait_until(condition, timeout_s=60)
        finally:
            os.killpg(process.pid, signal.SIGINT)


def launch_until(rig, arguments, condition):
    return run_until(rig, [*LAUNCH, f'namespace:={rig.namespace}', *arguments], condition)


def test_source_is_played_with_windows_parameter_file(rig, tmp_path):
    parameters = '/**:\n  ros__parameters:\n    grid: 4x3\n    frame_id: Tür\n    model:\n'
    (tmp_path / 'my robot.yaml').write_text(parameters, 'utf-8-sig', newline='\r\n')
    source = write_image(tmp_path / 'photo.png', rig.sample_image)
    rig.subscribe('ranking')
    arguments = [f'source:={source}', f'params_file:={tmp_path}/my robot.yaml', 'grid:=5x2']
    ranking = launch_until(rig, arguments, lambda: rig.received['ranking'])[0]
    assert (ranking.width, ranking.height) == (5, 2)
    assert ranking.header.frame_id == 'Tür'


def test_each_camera_gets_own_node(rig):
    expected = {('depth_node', f'{rig.namespace}/{name}') for name in ('front', 'rear')}
    arguments = ['image:=front/image_raw, rear/image_raw/compressed']
    get_nodes = rig.node.get_node_names_and_namespaces
    assert launch_until(rig, arguments, lambda: expected <= set(get_nodes()))


def test_misspelled_argument_is_rejected():
    run = subprocess.run([*LAUNCH, 'presset:=fast'], capture_output=True, text=True, check=False)
    assert "did you mean 'preset'" in run.stdout + run.stderr


def test_launch_leaves_no_temporary_file(rig, tmp_path, monkeypatch):
    monkeypatch.setenv('TMPDIR', str(tmp_path))
    assert launch_until(rig, ['fov:=70'], lambda: rig.statuses and list(tmp_path.iterdir()))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    'include', [ISOLATED_INCLUDE, CLEARING_INCLUDE], ids=['isolated', 'cleared']
)
def test_include_works_in_parent_with_same_file_name_and_arguments(rig, tmp_path, include):
    parent = tmp_path / 'depth.launch.py'
    parent.write_text(PARENT_LAUNCH_FILE % include)
    photo = write_image(tmp_path / 'photo.png', rig.sample_image)
    arguments = ['model:=robot.urdf', 'camera:=true', 'params_file:=navigation.yaml']
    command = ['ros2', 'launch', parent, f'robot:={rig.namespace}', f'photo:={photo}', *arguments]
    rig.subscribe('ranking')
    assert run_until(rig, command, lambda: rig.received['ranking'])[0].width == 16


def test_include_does_not_set_defaults_of_parents_later_arguments(rig, tmp_path):
    parent = tmp_path / 'robot.launch.py'
    actions = """
        PushRosNamespace(ROBOT),
        IncludeLaunchDescription(DEPTH, launch_arguments={'preset': 'invalid'}.items()),
        DeclareLaunchArgument('params_file', default_value='navigation.yaml'),
        LogInfo(msg=['parent reads ', LaunchConfiguration('params_file')]),
    """
    parent.write_text(PARENT_LAUNCH_FILE % actions)
    command = ['ros2', 'launch', parent, f'robot:={rig.namespace}']
    run = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert 'parent reads navigation.yaml' in run.stdout
