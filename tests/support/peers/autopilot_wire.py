"""MAVLink 2 for the test autopilot, from the specification alone: no pymavlink, no twinpilot."""

import binascii
import hashlib
import struct
from types import SimpleNamespace

# Id, the checksum's extra byte, and the fields in the order of the wire.
MESSAGES = {
    "HEARTBEAT": (0, 50, "I:mode B:type B:autopilot B:base_mode B:status B:version"),
    "PARAM_REQUEST_READ": (20, 214, "h:index B:system B:component 16s:name"),
    "PARAM_VALUE": (22, 220, "4s:value H:count H:index 16s:name B:type"),
    "ATTITUDE_QUATERNION": (31, 246, "I:ms 4f:q 3f:rates"),
    "LOCAL_POSITION_NED": (32, 185, "I:ms 3f:position 3f:velocity"),
    "COMMAND_LONG": (76, 152, "7f:p H:command B:system B:component B:confirmation"),
    "COMMAND_ACK": (77, 143, "H:command B:result B:progress i:detail B:system B:component"),
    "SET_ATTITUDE_TARGET": (82, 49, "I:ms 4f:q 3f:rates f:thrust B:system B:component B:mask"),
    "ATTITUDE_TARGET": (83, 22, "I:ms 4f:q 3f:rates f:thrust B:mask"),
    "SETPOINT": (
        84,
        143,
        "I:ms 3f:position 3f:velocity 3f:force f:yaw f:yaw_rate H:mask B:system B:component "
        "B:frame",
    ),
    "DISTANCE_SENSOR": (
        132,
        85,
        "I:ms H:least H:most H:cm B:type B:id B:facing B:covariance f:fov f:vertical_fov 4f:q "
        "B:quality",
    ),
    "EXTENDED_SYS_STATE": (245, 130, "B:vtol B:landed"),
    "STATUSTEXT": (253, 83, "B:severity 50s:text H:id B:chunk"),
    "OBSTACLE_DISTANCE": (
        330,
        23,
        "Q:us 72H:cm H:least H:most B:type B:step f:fine_step f:offset B:frame",
    ),
    "SYS_STATUS": (1, 124, "I:present I:enabled I:healthy H:load H:mv h:ca 6H:errors b:percent"),
    "SET_MODE": (11, 89, "I:mode B:system B:base_mode"),
    "PARAM_REQUEST_LIST": (21, 159, "B:system B:component"),
    "PARAM_SET": (23, 168, "4s:value B:system B:component 16s:name B:type"),
    "GPS_RAW_INT": (
        24,
        24,
        "Q:us 3i:place H:hdop H:vdop H:speed H:course B:fix B:satellites i:ellipsoid I:within_mm",
    ),
    "ATTITUDE": (30, 39, "I:ms 3f:angles 3f:rates"),
    "GLOBAL_POSITION_INT": (33, 104, "I:ms 3i:place i:above_home 3h:velocity H:heading"),
    "GPS_GLOBAL_ORIGIN": (49, 39, "3i:place Q:us"),
    "REQUEST_DATA_STREAM": (66, 148, "H:rate_hz B:system B:component B:stream B:start"),
    "MANUAL_CONTROL": (69, 243, "4h:sticks H:buttons B:system"),
    "COMMAND_INT": (75, 158, "4f:p 2i:place f:z H:command B:system B:component B:frame"),
    "SIM_STATE": (
        108,
        32,
        "4f:q 3f:angles 3f:acceleration 3f:rates 3f:rough_place 2f:spread 3f:velocity 2i:place",
    ),
    "CAMERA_TRIGGER": (112, 174, "Q:us I:sequence"),
    "HIL_STATE_QUATERNION": (115, 4, "Q:us 4f:q 3f:rates 3i:place 3h:velocity"),
    "BATTERY_STATUS": (
        147,
        154,
        "i:used_mah i:energy h:temperature 10H:cells_mv h:ca B:id B:function B:type b:percent "
        "i:left_s B:charge_state",
    ),
    "AUTOPILOT_VERSION": (148, 178, "Q:capabilities Q:uid I:version"),
    "ESTIMATOR_STATUS": (230, 163, "Q:us 6f:ratios 2f:within_m H:flags"),
    "HOME_POSITION": (242, 104, "3i:place 3f:position 4f:q"),
    "ODOMETRY": (
        331,
        91,
        "Q:us 3f:position 4f:q 3f:velocity 3f:rates 21f:pose_covariance 21f:velocity_covariance "
        "B:frame B:child_frame B:resets B:estimator",
    ),
    "PARAM_ERROR": (345, 209, "h:index B:system B:component 16s:name B:error"),
    "EVENT": (410, 160, "I:id I:ms H:sequence B:component B:system B:levels 40s:arguments"),
    "CURRENT_EVENT_SEQUENCE": (411, 106, "H:sequence B:flags"),
    "REQUEST_EVENT": (412, 33, "H:first H:last B:system B:component"),
    "CURRENT_MODE": (436, 193, "I:mode I:intended B:standard"),
    # Of ArduPilot's own dialect:
    "AHRS2": (178, 47, "4f:angles 2i:place"),
    "CAMERA_FEEDBACK": (180, 52, "Q:us 2i:place 2f:heights 3f:angles f:focal_length H:index"),
    "EKF_STATUS_REPORT": (193, 71, "5f:ratios H:flags"),
}
LAYOUTS = {
    name: [
        (field, struct.Struct("<" + code)) for code, field in (f.split(":") for f in text.split())
    ]
    for name, (_, _, text) in MESSAGES.items()
}
NAMES = {number: name for name, (number, _, _) in MESSAGES.items()}
MIRROR = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def checksum(body, name):
    """CRC-16/MCRF4XX, which is the standard library's CRC with every byte mirrored."""
    mirrored = (body + bytes([MESSAGES[name][1]])).translate(MIRROR)
    return binascii.crc_hqx(mirrored, 0xFFFF).to_bytes(2, "big").translate(MIRROR)


def signature(key, stamped):
    return hashlib.sha256(key + stamped).digest()[:6]


class Speaker:
    """One component. A field that is not given is zero. With a key, `time` is in steps of 10 µs."""

    def __init__(self, system, component, key=None, time=0):
        self.ids, self.key, self.time, self._sequence = bytes([system, component]), key, time, 0

    def __call__(self, kind, **fields):
        payload = b""
        for field, form in LAYOUTS[kind]:
            value = fields.pop(field, None)
            values = value if isinstance(value, tuple | list) else [value]
            payload += bytes(form.size) if value is None else form.pack(*values)
        assert not fields
        payload = payload.rstrip(b"\0") or b"\0"
        body = bytes([len(payload), bool(self.key), 0, self._sequence]) + self.ids
        body += MESSAGES[kind][0].to_bytes(3, "little") + payload
        self._sequence = (self._sequence + 1) % 256
        frame = b"\xfd" + body + checksum(body, kind)
        if self.key:
            self.time += 1
            frame += b"\1" + self.time.to_bytes(6, "little")
            frame += signature(self.key, frame)
        return frame


def split(data):
    """The whole frames, and what is left."""
    frames = []
    while len(data) > 2 and len(data) >= (size := 12 + data[1] + 13 * data[2]):
        frames.append(data[:size])
        data = data[size:]
    return frames, data


def parse(frame, key=None):
    """Strictly, since twinpilot should send nothing odd. None if the message is not known here,
    or if `key` did not sign it."""
    end, kind = 10 + frame[1], NAMES.get(int.from_bytes(frame[7:10], "little"))
    if kind is None:
        return None
    assert (frame[0], frame[end : end + 2]) == (0xFD, checksum(frame[1:end], kind))
    if key and not (frame[2] and frame[-6:] == signature(key, frame[:-6])):
        return None
    message, at = SimpleNamespace(kind=kind, sender=tuple(frame[5:7])), 0
    message.time = int.from_bytes(frame[-12:-6], "little") * frame[2]
    payload = frame[10:end].ljust(255, b"\0")
    for field, form in LAYOUTS[kind]:
        values = form.unpack_from(payload, at)
        setattr(message, field, values if len(values) > 1 else values[0])
        at += form.size
    return message
