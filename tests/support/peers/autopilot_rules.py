"""The test autopilot's firmwares, by the scenario that is for each."""

from support.peers.autopilot_ardupilot import Copter, Rover
from support.peers.autopilot_px4 import Px4

FIRMWARES = {"px4": Px4, "ardupilot": Copter, "ardupilot-rover": Rover}
UNDER_RATES = {"px4-rates": Px4, "ardupilot-rates": Copter}

# What the doctor asks a user to change from stock.
ADVISED = {
    "px4": {"COM_OBL_RC_ACT": 5, "COM_DISARM_PRFLT": 30.0, "COM_LOW_BAT_ACT": 2},
    "ardupilot": {"GUID_TIMEOUT": 1.0, "DISARM_DELAY": 30, "BATT_FS_LOW_ACT": 1},
    "ardupilot-rover": {},
}
ADVISED["px4-rates"] = ADVISED["px4"] | {"COM_OF_LOSS_T": 0.2}
ADVISED["ardupilot-rates"] = ADVISED["ardupilot"] | {"GUID_TIMEOUT": 0.2, "GUID_OPTIONS": 8}
