"""The depth node, with a player if ``source`` is given and RViz if ``rviz`` is true."""

import os
import sys
from dataclasses import asdict
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch_ros.actions import Node

from monodepth_ros.ros.launch_plan import (
    PACKAGE,
    create_launch_plan,
    get_launch_arguments,
    is_top_level,
    write_temporary_parameter_file,
)
from monodepth_ros.ros.middleware import get_transport_environment

CONFIG_DIRECTORY = Path(get_package_share_directory(PACKAGE)) / 'config'


def create_nodes(context: LaunchContext) -> list[Action]:
    command_line_arguments = context.argv if is_top_level(Path(__file__), sys.argv) else []
    configurations = context.launch_configurations
    plan = create_launch_plan(configurations, command_line_arguments, CONFIG_DIRECTORY)
    parameter_files = [write_temporary_parameter_file(plan.parameters)] if plan.parameters else []
    profile = CONFIG_DIRECTORY / 'fastdds_large_images.xml'
    return [
        Node(
            **asdict(node),
            namespace=configurations['namespace'] or None,
            parameters=parameter_files,
            additional_env=get_transport_environment(os.environ, profile),
            output='screen',
        )
        for node in plan.nodes
    ]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value=arg.default, description=arg.description)
        for name, arg in get_launch_arguments(CONFIG_DIRECTORY).items()
    ]
    # The group's scope keeps these defaults, such as params_file, from a parent's later includes.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=create_nodes)])])
