import pytest

from monodepth_ros import MonodepthError
from monodepth_ros.config import GroundTruthLimits
from monodepth_ros.utils.text_files import read_options

YAML = 'max_depth: 5e-1\ncrop: eigen\n'
VARIANTS = {
    'plain': YAML,
    'windows': '\ufeff' + YAML.replace('\n', '\r\n'),
    'opencv': '%YAML:1.0\n---\n' + YAML,
    'tabs': YAML.replace(' ', '\t'),
    'no_break_spaces': YAML.replace(' ', '\xa0'),
}


@pytest.mark.parametrize('variant', VARIANTS)
def test_yaml_variants_give_same_options(tmp_path, variant):
    (tmp_path / 'a.yaml').write_bytes(VARIANTS[variant].encode())
    assert read_options(tmp_path / 'a.yaml', GroundTruthLimits) == GroundTruthLimits(0.5, 'eigen')


def test_other_encoding_is_rejected(tmp_path):
    (tmp_path / 'a.yaml').write_text(YAML, 'utf-16')
    with pytest.raises(MonodepthError, match='not UTF-8'):
        read_options(tmp_path / 'a.yaml', GroundTruthLimits)
