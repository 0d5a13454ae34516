"""Maps and keep-out masks, as map_server publishes them and as its saver writes them."""

import math
from array import array
from types import SimpleNamespace as Fields

import numpy as np
from PIL import Image

from twinpilot.runtime.messages import GivenMap


def cells_with(boxes, size_m=(20, 10), origin=(0, 0), resolution=0.1, value=100):
    """Gives free cells, with that value in each box of x0, y0, x1 and y1."""
    cells = np.zeros([round(each / resolution) for each in size_m[::-1]], np.int8)
    for box in boxes:
        x0, y0, x1, y1 = np.rint(np.subtract(box, [*origin[:2]] * 2) / resolution).astype(int)
        cells[y0:y1, x0:x1] = value
    return cells


def occupancy_grid(cells, resolution=0.1, origin=(0.0, 0.0, 0.0), frame="map"):
    x, y, yaw = origin
    turn = Fields(x=0.0, y=0.0, z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    info = Fields(
        resolution=float(np.float32(resolution)),
        width=cells.shape[1],
        height=cells.shape[0],
        origin=Fields(position=Fields(x=x, y=y, z=0.0), orientation=turn),
    )
    return Fields(header=Fields(frame_id=frame), info=info, data=array("b", cells.tobytes()))


def given_map(cells, origin=(0.0, 0.0, 0.0), frame="map", is_mask=False):
    return GivenMap(is_mask, frame, cells, 0.1, origin)


def saved_map(file, cells, origin=(0, 0, 0), resolution=0.1):
    greys = np.select([cells == 100, cells == 0], [0, 254], 205).astype(np.uint8)
    Image.fromarray(greys[::-1]).save(file.with_suffix(".pgm"))
    file.write_text(
        f"{{image: {file.stem}.pgm, resolution: {resolution}, origin: {list(origin)}, negate: 0,"
        " occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    return str(file)
