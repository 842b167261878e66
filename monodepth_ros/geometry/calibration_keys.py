"""Parsing of a calibration file's keys, under each tool's names, into a Calibration."""

from __future__ import annotations

import difflib
import re
from typing import Any

from monodepth_ros.errors import MonodepthError
from monodepth_ros.geometry.calibration import Calibration

FIELD_KEYS = {
    'width': ('image_width', 'width'),
    'height': ('image_height', 'height'),
    'size': ('resolution', 'image_size'),
    'k': ('camera_matrix', 'k', 'intrinsics', 'intrinsic_matrix', 'mtx'),
    'd': (
        'distortion_coefficients', 'd', 'distortion', 'distortion_coeffs', 'distortion_parameters',
        'dist_coeffs', 'dist_coeff', 'dist_coefs', 'dist',
    ),
    'r': ('rectification_matrix', 'r', 'rectification'),
    'p': ('projection_matrix', 'p', 'projection'),
    'distortion_model': ('distortion_model', 'distortion_type'),
    'camera_model': ('camera_model',),
    'fisheye_model': ('fisheye_model',),
    'binning': ('binning',),
    'binning_x': ('binning_x',),
    'binning_y': ('binning_y',),
    'roi': ('roi',),
    'name': ('camera_name',),
}  # fmt: skip
"""The first key is the standard one. Case, spaces and underscores are ignored."""

ROI_KEYS = ('x_offset', 'y_offset', 'width', 'height')
DISTORTION_LIKE_KEY = re.compile(r'dist|coef|radial|tangential|[kpd]\d$')
MISSPELLING_SIMILARITY = 0.87


def parse_calibration_mapping(content: dict[str, Any]) -> Calibration:
    if not content:
        raise MonodepthError('it is empty')
    fields = _collect_fields(content)
    if 'size' in fields and not {'width', 'height'} & set(fields):
        fields['width'], fields['height'] = _parse_numbers(fields, 'size', count=2)
    for name in ('width', 'height', 'k'):
        if name not in fields:
            raise MonodepthError(
                f'it has no {FIELD_KEYS[name][0]!r}; the supported formats are ROS calibration '
                'YAML, ost.txt, saved CameraInfo, OpenCV YAML, Kalibr and COLMAP cameras.txt'
            )
    distortion_model = _get_distortion_model(fields)
    k, d, r, p = (_parse_numbers(fields, name) for name in 'kdrp')
    if len(k) == 4:
        fx, fy, cx, cy = k
        k = (fx, 0, cx, 0, fy, cy, 0, 0, 1)
    values: dict[str, Any] = {
        name: _parse_numbers(fields, name, count=1)[0] for name in ('width', 'height')
    }
    values |= {'binning': _parse_binning(fields), 'roi': _parse_roi(fields.get('roi'))}
    default_model = 'rational_polynomial' if len(d) > 5 else 'plumb_bob'
    return Calibration(
        k=k, d=d, r=r, p=p, distortion_model=distortion_model or default_model, **values
    )


def _normalize_key(key: str) -> str:
    return re.sub(r'[\W_]', '', key.lower())


FIELD_BY_KEY = {_normalize_key(key): name for name, keys in FIELD_KEYS.items() for key in keys}


def _collect_fields(content: dict[str, Any]) -> dict[str, Any]:
    """Values by field name. Raises for an unknown key that may hold one of the absent fields."""
    fields: dict[str, Any] = {}
    source_keys: dict[str, str] = {}
    unknown_keys = []
    standard_keys = {_normalize_key(keys[0]): name for name, keys in FIELD_KEYS.items()}
    # R beside rectification_matrix is a stereo rotation; a standard key takes precedence.
    for key in sorted(content, key=lambda key: _normalize_key(key) not in standard_keys):
        name = FIELD_BY_KEY.get(_normalize_key(key))
        if name is None:
            unknown_keys.append(key)
        elif name not in fields:
            fields[name] = content[key]
            source_keys[name] = key
        elif name != 'r' and content[key] != fields[name]:
            raise MonodepthError(f'{source_keys[name]} and {key} differ; remove one of them')
    absent_keys = [key for key, name in standard_keys.items() if name not in {*fields, 'name'}]
    for key in unknown_keys:
        normalized_key = _normalize_key(key)
        if similar := difflib.get_close_matches(
            normalized_key, absent_keys, 1, MISSPELLING_SIMILARITY
        ):
            expected_key = FIELD_KEYS[standard_keys[similar[0]]][0]
            raise MonodepthError(f'unknown key {key!r}; did you mean {expected_key!r}?')
        may_be_distortion = DISTORTION_LIKE_KEY.search(normalized_key) or not isinstance(
            content[key], str
        )
        if may_be_distortion and 'k' in fields and 'd' not in fields:
            raise MonodepthError(
                f'unknown key {key!r} may hold the distortion; give it as '
                '"distortion_coefficients: [k1, k2, p1, p2, k3]", or as [] if there is none'
            )
    return fields


def _get_distortion_model(fields: dict[str, Any]) -> str:
    """Kalibr's camera_model is the projection; some ROS releases write the distortion there."""
    model, camera_model = (
        str(fields.get(name, '')) for name in ('distortion_model', 'camera_model')
    )
    if camera_model.lower() in ('omni', 'ds', 'eucm'):
        raise MonodepthError(
            f'camera_model {camera_model!r} is not supported; calibrate with pinhole-radtan or '
            'pinhole-equi'
        )
    if not model and str(fields.get('fisheye_model')).lower() in ('1', 'true', 'yes', 'on'):
        return 'equidistant'
    return model or ('' if camera_model.lower() == 'pinhole' else camera_model)


def _parse_numbers(fields: dict[str, Any], name: str, count: int = 0) -> tuple[float, ...]:
    """A number, a flat or nested list, or ``rows``, ``cols`` and ``data``; () if it is absent."""
    key = FIELD_KEYS.get(name, (name,))[0]
    value = fields.get(name, [])
    matrix = value if isinstance(value, dict) else {'data': value}
    try:
        rows = matrix['data'] if isinstance(matrix['data'], list) else [matrix['data']]
        numbers = tuple(float(n) for row in rows for n in (row if isinstance(row, list) else [row]))
        declared_count = float(matrix.get('rows', 'inf')) * float(matrix.get('cols', 'inf'))
    except (KeyError, TypeError, ValueError) as error:
        expected = 'be a number' if count == 1 else 'hold a list of numbers'
        raise MonodepthError(f'{key} must {expected}, not {value!r:.200}') from error
    if len(numbers) > declared_count or (count and len(numbers) != count):
        raise MonodepthError(f'{key} has {len(numbers)} numbers, not {count or declared_count:g}')
    return numbers


def _parse_binning(fields: dict[str, Any]) -> tuple[float, ...]:
    if binning := _parse_numbers(fields, 'binning'):
        return binning * 2 if len(binning) == 1 else binning
    return sum((_parse_numbers(fields, name) or (1,) for name in ('binning_x', 'binning_y')), ())


def _parse_roi(roi: Any) -> tuple[float, ...]:
    if not roi:
        return 0, 0, 0, 0
    if not isinstance(roi, dict) or not set(roi) <= {*ROI_KEYS, 'do_rectify'}:
        raise MonodepthError(f'roi must have the keys {", ".join(ROI_KEYS)}, not {roi!r:.200}')
    values = {f'roi.{key}': roi.get(key, 0) for key in ROI_KEYS}
    return tuple(_parse_numbers(values, key, count=1)[0] for key in values)
