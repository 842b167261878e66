import itertools
import os

import pytest

NAMESPACES = (f'/test{os.getpid()}_{number}' for number in itertools.count())


@pytest.fixture
def rig(sample_image):
    """A test node on real DDS, in a new namespace."""
    pytest.importorskip('rclpy')
    from ros_rig import Rig

    rig = Rig(next(NAMESPACES), sample_image)
    yield rig
    rig.close()
