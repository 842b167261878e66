import shutil
import subprocess

import numpy as np
import pytest
from builders import VGA_CAMERA, write_camera, write_image

pytest.importorskip('rclpy')

from ros_rig import to_array

pytestmark = [
    pytest.mark.installation,
    pytest.mark.skipif(not shutil.which('depth_node'), reason='depth_node is not on the PATH'),
]


def test_installed_executables_publish_depth(rig, pipeline, tmp_path):
    write_image(tmp_path / 'photo.png', rig.sample_image)
    write_camera(tmp_path / 'camera.yaml', VGA_CAMERA)
    rig.subscribe('image')
    remapping = ['--ros-args', '-r', f'__ns:={rig.namespace}', '-r', 'image:=cam/image_raw']
    for executable, parameter in (('depth_node', 'device:=cpu'), ('player_node', 'source:=.')):
        command = [executable, *remapping, '-p', parameter]
        rig.processes.append(subprocess.Popen(command, cwd=tmp_path))
    rig.wait_until(lambda: len(rig.received['image']) > 5, timeout_s=60)
    expected = pipeline.process(rig.sample_image, VGA_CAMERA).depth
    np.testing.assert_allclose(to_array(rig.received['image'][-1], '<f4'), expected, rtol=1e-3)
