"""A camera's messages, made as drivers and image_transport make them."""

import struct

import numpy as np
import pytest
from support.bags import camera_info, compressed, image

from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.topics.images import (
    image_type,
    info_topic,
    read_depth,
    read_intrinsics,
    read_picture,
)

MM = np.array([[0, 300, 1500], [2500, 9000, 40_000]], "u2")
METRES = np.where(MM, MM / 1000, np.nan)
RGB = np.random.default_rng(0).integers(0, 256, (2, 3, 3), "u1")
GREY, ALPHA = RGB[..., :1], np.full((2, 3, 1), 9, "u1")


def is_ready_for_compiled_code(pixels, dtype):
    return pixels.dtype == dtype and pixels.flags.carray


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("encoding", ["16UC1", "mono16", "32FC1"])
def test_depth_is_metres_in_any_layout(encoding, order, padding):
    pixels = (MM / 1000).astype(f"{order}f4") if encoding == "32FC1" else MM.astype(f"{order}u2")
    depth_m = read_depth(image(0, pixels, encoding, padding=padding))
    assert depth_m == pytest.approx(METRES, nan_ok=True)
    assert is_ready_for_compiled_code(depth_m, np.float32)


def test_metres_keep_their_special_values_and_are_not_copied():
    pixels = np.array([[np.inf, -np.inf], [np.nan, 2]], "f4")
    message = image(0, pixels, "32FC1")
    assert np.array_equal(depth_m := read_depth(message), pixels, equal_nan=True)
    assert np.shares_memory(depth_m, message.data)


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "sent", "wanted"),
    [
        ("mono8", GREY, GREY),
        ("8UC1", GREY, GREY),
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("rgba8", np.dstack([RGB, ALPHA]), RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA]), RGB),
    ],
)
def test_a_picture_is_grey_or_red_green_and_blue(encoding, sent, wanted, padding):
    pixels = read_picture(image(0, sent, encoding, padding=padding))
    assert np.array_equal(pixels, wanted)
    assert is_ready_for_compiled_code(pixels, np.uint8)


def test_colour_serves_for_grey():
    grey = read_picture(image(0, RGB[..., ::-1], "bgr8"), grey=True)
    assert grey[..., 0] == pytest.approx(RGB @ (0.299, 0.587, 0.114), abs=0.51)


def test_a_compressed_picture_has_its_files_colours():
    assert np.array_equal(read_picture(compressed(0, RGB, "rgb8; png compressed bgr8")), RGB)
    assert np.array_equal(read_picture(compressed(0, GREY[..., 0], "png")), GREY)
    orange = np.full((8, 8, 3), (250, 120, 10), "u1")
    jpeg = read_picture(compressed(0, orange, "bgr8; jpeg compressed bgr8", "JPEG"))
    assert jpeg.astype(int) == pytest.approx(orange, abs=3)


@pytest.mark.parametrize(
    ("label", "before"),
    [
        ("16UC1; compressedDepth png", bytes(12)),
        ("16UC1; compressedDepth", bytes(12)),
        ("16UC1; png compressed ", b""),
    ],
)
def test_compressed_millimetres(label, before):
    depth_m = read_depth(compressed(0, MM, label, before=before))
    assert depth_m == pytest.approx(METRES, nan_ok=True)


def test_compressed_metres_are_kept_as_their_inverse():
    scale = 100 * 101  # for image_transport's defaults: a quantisation of 100, and at most 10 m
    offset = 1 - scale / 10
    inverse = np.where(METRES < 10, scale / METRES + offset, 0).astype("u2")
    before = struct.pack("<iff", 0, scale, offset)
    depth_m = read_depth(compressed(0, inverse, "32FC1; compressedDepth png", before=before))
    assert depth_m == pytest.approx(np.where(METRES < 10, METRES, np.nan), rel=1e-3, nan_ok=True)
    assert is_ready_for_compiled_code(depth_m, np.float32)


def changed(message, **fields):
    vars(message).update(fields)
    return message


def cut_off(message):
    return changed(message, data=message.data[:-30])


@pytest.mark.parametrize(
    ("read", "message", "cause"),
    [
        (read_depth, image(0, RGB, "rgb8"), "16UC1 or 32FC1, not 'rgb8'"),
        (read_depth, image(0, MM, "32FC1"), "less data .* in 32FC1"),
        (read_depth, changed(image(0, MM, "16UC1"), height=3), "less data"),
        (read_depth, changed(image(0, MM, "16UC1"), width=0), "is 0 by 2"),
        (read_depth, compressed(0, GREY[..., 0], "jpeg", "JPEG"), "16-bit PNG, not 'jpeg'"),
        (read_depth, compressed(0, MM, "16UC1; compressedDepth rvl"), "not as rvl"),
        (read_depth, cut_off(compressed(0, MM, "png")), "no whole JPEG or PNG"),
        (read_picture, image(0, GREY, "bayer_rggb8"), "not 'bayer_rggb8'"),
        (read_picture, compressed(0, MM, "png"), "8 bits a channel"),
        (read_picture, compressed(0, RGB, "tiff", "TIFF"), r"\('tiff'\) is no whole JPEG"),
        (read_picture, compressed(0, np.zeros((2048, 2049), bool), "png"), "is 2049 by 2048"),
    ],
)
def test_what_cannot_be_read_is_named(read, message, cause):
    with pytest.raises(InputError, match=cause):
        read(message)


def test_intrinsics_are_those_of_the_binned_part():
    whole = 640, 480, 500, 510, 319.5, 239.5
    assert read_intrinsics(camera_info(*whole), (480, 640)).tolist() == [500, 510, 319.5, 239.5]
    binned = camera_info(*whole, bins=(2, 2))
    assert read_intrinsics(binned, (240, 320)).tolist() == [250, 255, 159.5, 119.5]
    part = camera_info(*whole, bins=(2, 1), roi=(120, 40, 300, 400))
    assert read_intrinsics(part, (300, 200)).tolist() == [250, 510, 99.5, 199.5]


def test_a_rectified_image_goes_by_the_projection():
    info = camera_info(64, 48, 50, 50, 30, 20)
    info.p[:] = 40, 0, 31, 0, 0, 41, 23, 0, 0, 0, 1, 0
    assert read_intrinsics(info, (48, 64)).tolist() == [40, 41, 31, 23]


def test_a_calibration_that_is_absent_or_of_another_image():
    assert read_intrinsics(camera_info(0, 0, 0, 0, 0, 0), (48, 64)) is None
    with pytest.raises(InputError, match="is 64 by 48, and its CameraInfo is for 640 by 480"):
        read_intrinsics(camera_info(640, 480, 500, 500, 320, 240), (48, 64))
    for focal in (np.nan, -50):
        with pytest.raises(InputError, match="make no sense"):
            read_intrinsics(camera_info(64, 48, 50, focal, 32, 24), (48, 64))


@pytest.mark.parametrize(
    ("topic", "kind", "info"),
    [
        ("depth", "Image", "camera_info"),
        ("/eye/depth/uncompressed", "Image", "/eye/depth/camera_info"),
        ("/eye/depth/raw/compressedDepth", "CompressedImage", "/eye/depth/camera_info"),
        ("eye/image_compressed", "CompressedImage", "eye/camera_info"),
    ],
)
def test_a_topics_name_gives_its_type_and_its_calibration(topic, kind, info):
    assert (image_type(topic), info_topic(topic)) == (f"sensor_msgs/{kind}", info)
