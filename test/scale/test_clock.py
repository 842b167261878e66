import pytest

from monodepth_ros.scale.clock import SequenceClock


@pytest.mark.parametrize(
    ('stamps_s', 'expected_steps_s'),
    [([0, 1, 100, 101, 102], [0, 1, 0, 100, 1]), ([0, 5, 10, 15], [0, 5, 5, 5])],
    ids=['pause', 'slow camera'],
)
def test_clock_counts_real_gaps(stamps_s, expected_steps_s):
    clock = SequenceClock()
    assert [clock.advance(stamp * 10**9) for stamp in stamps_s] == expected_steps_s
