import numpy as np
import pytest
import yaml
from PIL import Image

from twinpilot import maps
from twinpilot.maps import FREE, OCCUPIED, UNKNOWN, load_map
from twinpilot.runtime.errors import InputError

FIELDS = {
    "image": "map.pgm",
    "resolution": 0.05,
    "origin": [1.0, 2.0, 0.5],
    "negate": 0,
    "occupied_thresh": 0.65,
    "free_thresh": 0.196,
}
GREYS = [[0, 89, 90, 205, 206, 255]]


def write_map(folder, pixels=GREYS, **changes):
    fields = {key: value for key, value in (FIELDS | changes).items() if value is not None}
    if pixels is not None:
        Image.fromarray(np.array(pixels, np.uint8)).save(folder / changes.get("image", "map.pgm"))
    (folder / "map.yaml").write_text(yaml.safe_dump(fields))
    return folder / "map.yaml"


def cells(path):
    return load_map(path, pytest.fail).cells.tolist()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [100, 100, -1, -1, 0, 0]),
        ({"free_thresh": 0.25}, [100, 100, -1, 0, 0, 0]),
        ({"negate": 1}, [0, -1, -1, 100, 100, 100]),
        ({"negate": True}, [0, -1, -1, 100, 100, 100]),
        ({"negate": 7}, [0, -1, -1, 100, 100, 100]),
        ({"mode": "Scale"}, [100, 100, 99, 0, 0, 0]),
        ({"mode": "RAW", "negate": 1}, [0, 89, 90, -1, -1, -1]),
        ({"free_thresh": 0.0, "occupied_thresh": 1.0}, [100, -1, -1, -1, -1, 0]),
        ({"free_thresh": 0.9, "occupied_thresh": 0.1}, [100, 0, 0, 0, 0, 0]),
        ({"negate": 1.0}, [0, -1, -1, 100, 100, 100]),
        ({"resolution": "0.05", "made_by": "slam_toolbox"}, [100, 100, -1, -1, 0, 0]),
    ],
)
def test_greys_become_cells_as_in_nav2(tmp_path, changes, expected):
    assert cells(write_map(tmp_path, **changes)) == [expected]


@pytest.mark.parametrize(("floor", "grey_is"), [(254, UNKNOWN), (205, FREE)])
def test_what_humbles_saver_left_unexplored_is_not_driven_on(tmp_path, floor, grey_is):
    site = load_map(write_map(tmp_path, [[0, floor, 205]], free_thresh=0.25), pytest.fail)
    assert site.cells.tolist() == [[OCCUPIED, FREE, FREE]]
    assert site.explored.tolist() == [[OCCUPIED, FREE, grey_is]]


def test_the_bottom_of_the_image_is_row_zero(tmp_path):
    site = load_map(write_map(tmp_path, [[0, 0], [255, 205]]), pytest.fail)
    assert site.cells.tolist() == [[FREE, UNKNOWN], [OCCUPIED, OCCUPIED]]
    assert (site.resolution_m, site.origin) == (0.05, (1.0, 2.0, 0.5))


@pytest.mark.parametrize(("mode", "expected"), [("trinary", [100, -1, 0]), ("raw", [0, 0, -1])])
def test_a_pixel_that_is_not_opaque_is_unknown_unless_raw(tmp_path, mode, expected):
    pixels = [[(0, 0, 0, 255), (0, 0, 0, 254), (255, 255, 255, 255)]]
    assert cells(write_map(tmp_path, pixels, image="map.png", mode=mode)) == [expected]


@pytest.mark.parametrize(
    "image",
    [
        b"P2\n# CREATOR: GIMP\n3 1\n255\n0 205\n254\n",
        b"P5\n# CREATOR: map_saver 0.050 m/pix\n3 1\n255\n\x00\xcd\xfe",
        b"P5\n3 1\n65535\n\x00\x00\xcd\xcd\xfe\xfe",
    ],
)
def test_pgm_may_be_text_commented_or_sixteen_bits(tmp_path, image):
    (tmp_path / "map.pgm").write_bytes(image)
    assert cells(write_map(tmp_path, None)) == [[OCCUPIED, UNKNOWN, FREE]]


@pytest.mark.parametrize("dead", ["/home/someone/map.pgm", r"C:\Users\someone\map.pgm"])
def test_an_image_with_a_dead_absolute_path_is_found_beside_the_yaml(tmp_path, dead):
    expected, notes = cells(write_map(tmp_path)), []
    assert load_map(write_map(tmp_path, None, image=dead), notes.append).cells.tolist() == expected
    assert len(notes) == 1
    assert str(tmp_path / "map.pgm") in notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({key: None}, f"{key}: is missing") for key in FIELDS),
        ({"image": ""}, "image: should name"),
        ({"image": "elsewhere/map.pgm"}, "there is no file"),
        ({"image": "map.yaml"}, "damaged or not a picture"),
        ({"resolution": 0}, "resolution: should be from"),
        ({"resolution": "0,05"}, "should be a number"),
        ({"origin": [0, 0]}, "three numbers"),
        ({"origin": [0, float("nan"), 0]}, "should be a number"),
        ({"origin": [1e9, 0, 0]}, "should be within"),
        ({"occupied_thresh": 65}, "occupied_thresh: should be from 0 to 1"),
        ({"origin": None, "orign": [0, 0, 0]}, "origin: is missing; correct 'orign'"),
        ({"negate": "perhaps"}, "negate: should be 0, 1"),
        ({"mode": "trinery"}, "did you mean 'trinary'"),
    ],
)
def test_a_bad_field_is_named_with_its_file(tmp_path, changes, message):
    write_map(tmp_path)
    path = write_map(tmp_path, None, **changes)
    with pytest.raises(InputError, match=message) as raised:
        load_map(path, pytest.fail)
    assert str(raised.value).startswith(str(path))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (b"P5\n5000 5000\n255\n", f"more than {maps.MOST_CELLS:,} pixels"),
        (b"P5\n900000 900000\n255\n", f"more than {maps.MOST_CELLS:,} pixels"),
        (b"P5\n50 50\n255\n\x00", "damaged"),
    ],
)
def test_an_image_too_large_or_cut_short_is_refused(tmp_path, header, message):
    (tmp_path / "map.pgm").write_bytes(header)
    with pytest.raises(InputError, match=message):
        load_map(write_map(tmp_path, None), pytest.fail)


def test_an_image_may_be_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my maps").mkdir()
    expected = cells(write_map(tmp_path / "my maps"))
    assert cells(write_map(tmp_path, None, image="~/my maps/map.pgm")) == expected


def test_an_empty_mode_is_trinary_and_a_mistyped_one_is_pointed_out(tmp_path):
    path, notes = write_map(tmp_path, mdoe="raw"), []
    path.write_text(path.read_text() + "mode:\n")
    assert load_map(path, notes.append).cells.tolist() == [[100, 100, -1, -1, 0, 0]]
    assert [note.endswith("did you mean 'mode'?") for note in notes] == [True]


def test_the_wrong_file_is_refused(tmp_path):
    path = write_map(tmp_path)
    with pytest.raises(InputError, match="give the YAML file"):
        load_map(tmp_path / "map.pgm", pytest.fail)
    path.write_text("- a list\n")
    with pytest.raises(InputError, match="should have the keys"):
        load_map(path, pytest.fail)
