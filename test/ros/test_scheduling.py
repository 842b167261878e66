import threading
import time

import numpy as np
import pytest

from monodepth_ros.ros.scheduling import FifoLock, LatestFrameWorker, RateLimiter


def test_saturated_cameras_are_served_round_robin():
    served_cameras = []
    done = threading.Event()

    def infer(camera):
        served_cameras.append(camera)
        workers[camera].submit(camera)
        time.sleep(0.01)
        if len(served_cameras) > 40:
            done.set()

    inference_lock = FifoLock()
    workers = [LatestFrameWorker(infer, inference_lock) for _ in range(3)]
    for camera, worker in enumerate(workers):
        worker.submit(camera)
    assert done.wait(30)
    for worker in workers:
        worker.stop()
    assert np.bincount(served_cameras[4:40], minlength=3).min() >= 11


@pytest.mark.parametrize(('rate_hz', 'expected_count'), [(10, 100), (20, 200), (30, 300), (0, 300)])
def test_rate_limit_is_reached_despite_jitter(rate_hz, expected_count):
    arrival_times_s = np.arange(300) / 30 + np.random.default_rng(0).uniform(0, 0.005, 300)
    limiter = RateLimiter()
    accepted_count = sum(limiter.try_acquire(time_s, rate_hz) for time_s in arrival_times_s)
    assert accepted_count == pytest.approx(expected_count, abs=2)
