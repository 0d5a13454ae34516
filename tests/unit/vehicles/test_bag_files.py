"""Bags as rosbag2 leaves them: reindexed, compressed, split, or with no metadata."""

import pytest
import yaml
import zstandard
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from support.bags import STORE, goal

from twinpilot.runtime.errors import InputError
from twinpilot.vehicles.topics.bag import Bag

TOPIC = "/goal_pose"


def record(folder, places, storage=StoragePlugin.MCAP, mode=CompressionMode.NONE):
    """The bag's only storage file."""
    writer = Writer(folder, version=8, storage_plugin=storage)
    if mode is not CompressionMode.NONE:
        writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        for number, x in enumerate(places):
            _, message = goal(0, x, 0)
            if number == 0:
                connection = writer.add_connection(TOPIC, message.__msgtype__, typestore=STORE)
            writer.write(connection, number + 1, STORE.serialize_cdr(message, message.__msgtype__))
    (file,) = folder.glob(f"{folder.name}*")
    return file


def places_in(path):
    bag = Bag(path)
    return [message.pose.position.x for _, message, _ in bag.messages(bag.types)]


def edit_metadata(folder, **changes):
    metadata = yaml.safe_load((folder / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"] |= changes
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))


@pytest.mark.parametrize(
    ("storage", "mode"),
    [
        (StoragePlugin.MCAP, CompressionMode.NONE),
        (StoragePlugin.MCAP, CompressionMode.FILE),
        (StoragePlugin.SQLITE3, CompressionMode.MESSAGE),
        (StoragePlugin.SQLITE3, CompressionMode.FILE),
    ],
)
def test_a_sound_bag_is_read_whatever_its_metadata_says(tmp_path, storage, mode):
    record(tmp_path / "bag", [1, 2], storage, mode)
    folder = (tmp_path / "bag").rename(tmp_path / "run #3?")
    edit_metadata(folder, storage_identifier="", compression_mode="", compression_format="")
    assert places_in(folder) == places_in(next(folder.glob("bag*"))) == [1, 2]
    (folder / "metadata.yaml").unlink()
    assert places_in(folder) == [1, 2]


def test_the_parts_of_a_split_bag_follow_one_another(tmp_path):
    folder = record(tmp_path / "bag", [1, 2]).rename(tmp_path / "bag/bag_9.mcap").parent
    later = record(tmp_path / "later", [3, 4]).read_bytes()
    (folder / "bag_10.mcap.zstd").write_bytes(zstandard.compress(later))
    edit_metadata(folder, relative_file_paths=["bag/bag_10.mcap", "bag/bag_9.mcap"])
    assert places_in(folder) == [1, 2, 3, 4]
    assert places_in(folder / "bag_10.mcap.zstd") == [3, 4]

    edit_metadata(folder, relative_file_paths=["bag_8.mcap", "bag_9.mcap"])
    with pytest.raises(InputError, match=r"bag_8\.mcap is missing"):
        Bag(folder)
    (folder / "metadata.yaml").unlink()
    (folder / "bag_9.mcap.zstd").write_bytes(zstandard.FRAME_HEADER)
    assert places_in(folder) == [1, 2, 3, 4]
    (folder / "other_0.mcap").write_bytes(later)
    with pytest.raises(InputError, match="several recordings"):
        Bag(folder)


def test_only_what_was_cut_off_is_called_so(tmp_path):
    file = record(tmp_path / "bag", [1, 2], mode=CompressionMode.FILE)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match="was cut off; copy it again"):
        Bag(file)
    with pytest.raises(InputError, match=r"holds no \.db3 or \.mcap file"):
        Bag(tmp_path)
    (tmp_path / "notes.txt").write_text("Ten hard stops.")
    with pytest.raises(InputError, match="neither sqlite3 nor MCAP"):
        Bag(tmp_path / "notes.txt")
