import os
import subprocess
import sys

import pytest


@pytest.mark.installation
def test_importing_onnxruntime_writes_no_telemetry_files(tmp_path):
    environment = {
        name: os.environ[name] for name in os.environ.keys() & {'PATH', 'LD_LIBRARY_PATH'}
    } | {
        'PYTHONPATH': os.pathsep.join(sys.path),
        'HOME': str(tmp_path),
        'TMPDIR': str(tmp_path),
    }
    code = 'from monodepth_ros.methods.onnx_session import import_onnxruntime; import_onnxruntime()'
    subprocess.run([sys.executable, '-c', code], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
