"""The labeling page, in a real browser."""

import shutil

import cv2
import numpy as np
import pytest
from builders import write_image

from monodepth_ros.cli.main import main
from monodepth_ros.datasets.label_file import read_labels

sync_api = pytest.importorskip('playwright.sync_api')
expect = sync_api.expect
IMAGE_NAMES = ['0001', '=1+2', '<img src=x onerror=alert(1)> é"']
OFFLINE_FLAGS = ['--disable-background-networking', '--disable-component-update', '--disable-quic']


@pytest.fixture(scope='module')
def browser():
    executables = map(shutil.which, ('chromium', 'chromium-browser', 'google-chrome'))
    if not (executable := next(filter(None, executables), None)):
        pytest.skip('no Chromium on PATH')
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)


@pytest.fixture(scope='module')
def image_directory(sample_image, tmp_path_factory):
    image_directory = tmp_path_factory.mktemp('images') / '<b>&yard'
    for name in IMAGE_NAMES:
        write_image(image_directory / f'{name}.png', sample_image)
    return image_directory


def make_page(image_directory, path, *options):
    assert (
        main(
            ['label', str(image_directory), '--out', str(path), '--pairs-per-image', '2', *options]
        )
        == 0
    )
    return path.as_uri()


@pytest.fixture
def page(browser, image_directory, tmp_path):
    with browser.new_context(viewport={'width': 1000, 'height': 800}) as context:
        page = context.new_page()
        unexpected_events = []
        page.on('pageerror', lambda error: unexpected_events.append(error))
        page.on('dialog', lambda dialog: unexpected_events.append(dialog.message))
        page.on(
            'request',
            lambda r: r.url.startswith(('file:', 'blob:')) or unexpected_events.append(r.url),
        )
        page.goto(make_page(image_directory, tmp_path / 'yard.html'))
        yield page
        assert not unexpected_events


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def download_csv(page):
    with page.expect_download() as download:
        press_keys(page, 'd')
    assert download.value.suggested_filename == 'yard.csv'
    return download.value.path()


def test_csv_matches_answers_after_undo_and_reload(page, image_directory, tmp_path):
    press_keys(page, 'n', 'F', 'n', 'u', 's')
    page.reload()
    expect(page.locator('#count')).to_have_text('3 of 6')
    press_keys(page, 'k', 'Control+f', 'ArrowUp')
    page.get_by_role('button', name='Nearer').click()
    press_keys(page, 'f')
    expect(page.locator('#finished')).to_be_visible()
    labels = read_labels(path := download_csv(page))
    assert [label.order for label in labels] == [-1, 1, 0, 1, -1]
    assert {(label.input_name, label.frame_name) for label in labels} == {
        (image_directory.name, n) for n in IMAGE_NAMES
    }
    assert path.read_bytes().isascii()
    assert image_directory.name in page.locator('footer').inner_text()
    arguments = ['evaluate', str(image_directory), '--labels', str(path), '--out', str(tmp_path)]
    assert main([*arguments, '--method', 'rankboost', '--at-least', 'frames_scored=2']) == 0


def test_markers_are_drawn_at_saved_pixel_coordinates(page, sample_image):
    screenshot = cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR)[
        ..., ::-1
    ]
    box = page.locator('#image').bounding_box()
    press_keys(page, 'n')
    (label,) = read_labels(download_csv(page))
    scale = box['width'] / 640
    corner = np.array([box['x'], box['y']])
    assert box['height'] == pytest.approx(480 * scale, abs=1)
    marker_pixels = (corner + (np.reshape(label.pixels, (2, 2)) + 0.5) * scale).astype(int)
    assert screenshot[marker_pixels[:, 1], marker_pixels[:, 0]].tolist() == [
        [255, 176, 0],
        [62, 203, 255],
    ]
    left, top = corner.round().astype(int)
    displayed = screenshot[top : top + round(box['height']), left : left + round(box['width'])]
    thumbnails = (
        cv2.resize(i, (32, 24), interpolation=cv2.INTER_AREA) for i in (displayed, sample_image)
    )
    assert cv2.absdiff(*thumbnails).mean() < 4


def test_key_auto_repeat_is_ignored(page):
    for _ in range(4):
        page.keyboard.down('n')
    expect(page.locator('#count')).to_have_text('1 of 6')


def test_answers_synchronize_only_between_tabs_of_same_page(page, image_directory, tmp_path):
    second_tab = page.context.new_page()
    other_page = page.context.new_page()
    second_tab.goto(page.url)
    press_keys(page, 'n', 'n')
    expect(second_tab.locator('#count')).to_have_text('2 of 6')
    other_page.goto(make_page(image_directory, tmp_path / 'yard.html', '--seed', '1'))
    expect(other_page.locator('#count')).to_have_text('0 of 6')


def test_storage_failure_shows_warning_and_allows_download(page):
    page.evaluate("() => { Storage.prototype.setItem = () => { throw Error('full'); }; }")
    press_keys(page, 'n', 'f')
    expect(page.locator('#storage-warning')).to_be_visible()
    assert len(read_labels(download_csv(page))) == 2
