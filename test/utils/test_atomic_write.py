import pytest

from monodepth_ros.utils.files import atomic_write


def test_interrupted_write_keeps_old_file(tmp_path):
    def write_until_interrupt():
        with atomic_write(tmp_path / 'file') as stream:
            stream.write(b'ne')
            raise KeyboardInterrupt

    (tmp_path / 'file').write_bytes(b'old')
    with pytest.raises(KeyboardInterrupt):
        write_until_interrupt()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b'old']
