"""The messages that both firmwares fill alike. Each function gives the fields of one of them."""

import cmath
import math

from support.peers.autopilot_motion import GRAVITY_MPS2

LATITUDE, LONGITUDE, GROUND_ASL_M, METRES_PER_DEGREE = 47.397742, 8.545594, 489.0, 111_195.0
EAST_METRES_PER_DEGREE = METRES_PER_DEGREE * math.cos(math.radians(LATITUDE))


def quaternion(roll, pitch, yaw):
    """w, x, y and z."""
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def on_earth(position, height):
    """Latitude and longitude in 1e-7 degrees, and millimetres above the sea."""
    return (
        round((LATITUDE + position.real / METRES_PER_DEGREE) * 1e7),
        round((LONGITUDE + position.imag / EAST_METRES_PER_DEGREE) * 1e7),
        round((GROUND_ASL_M + height) * 1000),
    )


def north_east_down(level, up):
    return level.real, level.imag, -up


def tilt(airframe):
    """Roll and pitch."""
    if airframe.leaning:
        return airframe.leaning
    push = airframe.push * cmath.rect(1, -airframe.heading)
    return math.atan(push.imag / GRAVITY_MPS2), -math.atan(push.real / GRAVITY_MPS2)


def attitude(firmware):
    (roll, pitch), turn = tilt(firmware.airframe), firmware.airframe.turn
    heading = math.remainder(firmware.estimator.heading + firmware.noise(0.002), math.tau)
    axis = -math.sin(pitch), math.sin(roll) * math.cos(pitch), math.cos(roll) * math.cos(pitch)
    rates = firmware.airframe.body_rates or [turn * each for each in axis]
    rates = [each + firmware.noise(0.005) for each in rates]
    return {"ms": firmware.ms, "angles": (roll, pitch, heading), "rates": rates}


def attitude_quaternion(firmware):
    fields = attitude(firmware)
    fields["q"] = quaternion(*fields.pop("angles"))
    return fields


def local_position(firmware):
    estimator, noise = firmware.estimator, firmware.noise
    position = [each + noise(0.002) for each in north_east_down(*estimator.reported)]
    velocity = [each + noise(0.01) for each in north_east_down(estimator.velocity, estimator.climb)]
    return {"ms": firmware.ms, "position": position, "velocity": velocity}


def global_position(firmware):
    estimator = firmware.estimator
    position, height = estimator.reported
    return {
        "ms": firmware.ms,
        "place": on_earth(estimator.origin + position, estimator.origin_height + height),
        "above_home": round((height - firmware.home_height) * 1000),
        "velocity": in_cm(north_east_down(estimator.velocity, estimator.climb)),
        "heading": round(math.degrees(estimator.heading) * 100) % 36000,
    }


def origin(firmware):
    estimator = firmware.estimator
    return {"place": on_earth(estimator.origin, estimator.origin_height), "us": firmware.ms * 1000}


def home(firmware):
    estimator, position, height = firmware.estimator, firmware.home, firmware.home_height
    place = on_earth(estimator.origin + position, estimator.origin_height + height)
    return {"place": place, "position": north_east_down(position, height), "q": (1, 0, 0, 0)}


def gps(firmware):
    estimator = firmware.estimator
    quality = firmware.gps_with_fix if estimator.has_fix else firmware.gps_without_fix
    names = "fix", "satellites", "hdop", "vdop", "within_mm"
    place = on_earth(estimator.by_gps, firmware.airframe.height)
    return {"us": firmware.ms * 1000, "place": place, **dict(zip(names, quality, strict=True))}


def battery(firmware):
    return {
        "temperature": 32767,
        "cells_mv": [round(firmware.volts * 1000)] + [65535] * 9,
        "ca": -1,
        "percent": round(firmware.battery * 100),
        "charge_state": firmware.charge_state,
    }


def system_status(firmware):
    present, enabled, healthy = firmware.sensor_bits
    charge = {"mv": round(firmware.volts * 1000), "percent": round(firmware.battery * 100)}
    return {"present": present, "enabled": enabled, "healthy": healthy, "ca": -1, **charge}


def truth(firmware):
    """The attitude, the place on earth and the velocity, as a simulator knows them."""
    airframe = firmware.airframe
    return (
        (*tilt(airframe), airframe.heading),
        on_earth(airframe.position, airframe.height),
        north_east_down(airframe.velocity, airframe.climb),
    )


def in_cm(values):
    return [round(each * 100) for each in values]


SHARED = {
    "SYS_STATUS": system_status,
    "GPS_RAW_INT": gps,
    "ATTITUDE": attitude,
    "ATTITUDE_QUATERNION": attitude_quaternion,
    "LOCAL_POSITION_NED": local_position,
    "GLOBAL_POSITION_INT": global_position,
    "GPS_GLOBAL_ORIGIN": origin,
    "BATTERY_STATUS": battery,
    "HOME_POSITION": home,
    "HEARTBEAT": lambda firmware: firmware.heartbeat(),
    "EXTENDED_SYS_STATE": lambda firmware: {"landed": firmware.landed_state},
    "AUTOPILOT_VERSION": lambda firmware: {"version": firmware.version, "uid": firmware.uid},
}
