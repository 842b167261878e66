from glob import glob

from setuptools import find_packages, setup

NAME = 'monodepth_ros'

setup(
    name=NAME,
    version='0.5.0',
    description='Metric depth, point clouds and region rankings from one camera, for ROS 2',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=[NAME, f'{NAME}.*']),
    package_data={NAME: ['py.typed', 'models/*.depthmodel', '*/templates/*']},
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        (f'share/{NAME}/hook', ['resource/path.dsv']),
        (f'share/{NAME}/launch', glob('launch/*.launch.py')),
        (f'share/{NAME}/config', glob('config/*.*')),
        (f'share/{NAME}/config/recipes', glob('config/recipes/*')),
    ],
    zip_safe=False,
    entry_points={
        'console_scripts': [
            f'monodepth = {NAME}.cli.main:main',
            f'depth_node = {NAME}.ros.main:run_depth_node',
            f'player_node = {NAME}.ros.main:run_player_node',
        ]
    },
)
