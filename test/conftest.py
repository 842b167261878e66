import os
import sys
from pathlib import Path

import cv2
import pytest
from hypothesis import settings
from skimage.data import stereo_motorcycle

from monodepth_ros import Pipeline, Settings
from monodepth_ros.methods import onnx_session
from monodepth_ros.ros.middleware import isolate_ros_graph

# The shared test modules; Humble's pytest 6.2.5 has no `pythonpath` option.
sys.path.insert(0, str(Path(__file__).parent))
settings.register_profile('seeded', derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile('seeded')
isolate_ros_graph()
os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # some test modules import onnxruntime directly
if 'PYTEST_XDIST_WORKER' in os.environ:
    onnx_session.MAX_DEFAULT_THREAD_COUNT = 1  # a second one would spin on another worker's core


@pytest.fixture(scope='session')
def data_directory():
    directory = Path(
        os.environ.get('MONODEPTH_DATA', Path(__file__).parents[2] / 'shared' / 'data')
    )
    if not directory.is_dir():
        pytest.skip(f'no real data at {directory}; set MONODEPTH_DATA')
    return directory


@pytest.fixture(scope='session')
def sample_image():
    """A real VGA photograph."""
    return cv2.resize(stereo_motorcycle()[0][:, 37:704], (640, 480), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope='session')
def pipeline():
    return Pipeline(Settings(device='cpu'))
