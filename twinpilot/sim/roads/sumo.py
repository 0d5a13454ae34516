"""Runs SUMO as a vehicle: a real car among its drivers, on a user's network or a straight road.

SUMO's own safety checks are off for the car, and SUMO alone judges the collisions.
"""

from __future__ import annotations

import math
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from twinpilot.domains.highway.robot import HighwayRobot
from twinpilot.domains.highway.rss.duties import PULL_OUT_M
from twinpilot.domains.highway.sensors import MAX_ROWS, readings_of
from twinpilot.domains.highway.settings import STRAIGHT, HighwaySettings
from twinpilot.domains.highway.tracker import Ego
from twinpilot.extras import require
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import RunError, SettingError
from twinpilot.runtime.settings import Number, Settings
from twinpilot.runtime.types import Readings, Setpoint
from twinpilot.runtime.vehicle import STRUCK, TIMEOUT, Transition
from twinpilot.sim.roads import sumo_straight_road as straight_road
from twinpilot.sim.roads.car import Driveline
from twinpilot.sumo_network import read_network

CAR = "twinpilot"  # its name in SUMO, and that of its type and its route
STEP_S, TRACKING_S = 0.1, 0.05
WHEELBASE_SHARE = 0.58  # of the length
LONGEST_WAIT_S = 300.0  # for room to set off
ARRIVED_M = PULL_OUT_M + 10.0  # from the route's end, before which the gate stops the car
OTHER_LEVEL_M, STEEPEST = 3.0, 0.15  # whoever is higher or lower than these allow is on a bridge
LARGEST_SEED = 2**31 - 1
OPTIONS = f"""--step-length {STEP_S} --lateral-resolution 0.8 --time-to-teleport -1 --route-steps 0
    --collision.action warn --collision.mingap-factor 0 --collision.check-junctions
    --xml-validation never --no-step-log --no-warnings""".split()


class SumoSettings(Settings):
    """The scenario's `sim` block for SUMO. Times are in seconds."""

    routes: Annotated[
        tuple[str, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value or ()),
    ] = ()
    warm_up: Number = Field(default=90.0, ge=0, le=86_400)
    time_limit: Number = Field(default=120.0, gt=0, le=86_400)
    driver: Literal["twinpilot", "sumo"] = "twinpilot"


class SumoSimulator:
    """A car in SUMO, which sets off on `domain.route` once the traffic has built up."""

    def __init__(self, domain: Domain, block: Mapping[str, Any], *, render: bool) -> None:
        settings = domain.settings
        if not isinstance(settings, HighwaySettings) or not isinstance(domain.robot, HighwayRobot):
            raise SettingError("vehicle.name", "sumo needs the highway domain; extend motorway")
        if render:
            raise SettingError("vehicle.name", "sumo has no window here; record the run instead")
        if not math.isclose(steps := settings.period / STEP_S, round(steps)):
            raise SettingError(
                "domain.period", f"should be a multiple of SUMO's step, {STEP_S:g} s"
            )
        wheelbase_m = WHEELBASE_SHARE * settings.length
        self._driveline = Driveline(settings, domain.robot.network, wheelbase_m)
        self._domain, self._settings = domain, settings
        self._sim = SumoSettings.model_validate(block)
        self._sumo, self._folder = require("libsumo"), tempfile.TemporaryDirectory()
        self._files, self._edges = self._inputs(Path(self._folder.name))
        self._ego, self._ends_s, self._is_open = Ego(0.0, 0.0, 0.0, 0.0), 0.0, False
        _try_out(self._files)

    def reset(self, seed: int) -> Readings:
        sumo = self._sumo
        with self._running():
            self._start(seed)
            if self._sim.warm_up:
                sumo.simulationStep(float(self._sim.warm_up))
            self._set_off()
            x_m, y_m, heading = self._pose(sumo.vehicle, CAR)
            self._ego = Ego(x_m, y_m, heading, sumo.vehicle.getSpeed(CAR))
            self._ends_s = sumo.simulation.getTime() + self._sim.time_limit
            readings = self._readings()
        self._driveline.reset(self._domain.envelope.holding(readings)[0])
        return readings

    def step(self, setpoint: Setpoint) -> Transition:
        with self._running():
            for _ in range(round(self._settings.period / STEP_S)):
                self._advance(setpoint)
                collisions = self._sumo.simulation.getCollisions()
                hits = [each for each in collisions if CAR in (each.collider, each.victim)]
                arrived = not hits and self._has_arrived()
                if hits or arrived:
                    break
            late = not hits and self._sumo.simulation.getTime() >= self._ends_s - STEP_S / 2
            readings = self._readings()
        # The straight road is no route, so there it is enough to last.
        success = arrived or (late and self._settings.road == STRAIGHT)
        reason = TIMEOUT if late and not success else ""
        return Transition(
            readings,
            self._ego.speed_mps / self._settings.speeds[-1] * self._settings.period,
            self._ego.speed_mps,
            done=bool(hits) or arrived or late,
            crashed=bool(hits),
            success=success,
            reason=STRUCK if hits and hits[0].victim == CAR else reason,
            truncated=late,
        )

    def close(self) -> None:
        self._stop()
        self._folder.cleanup()

    def _inputs(self, folder: Path) -> tuple[list[str], list[str]]:
        """Return the options that name SUMO's files, and the edges of the car's route."""
        settings, routes = self._settings, list(self._sim.routes)
        for file in routes:
            if "," in file or not Path(file).is_file():
                raise SettingError("sim.routes", f"{file} is no file, or has a comma in its name")
        if settings.road == STRAIGHT:
            network, edges = (
                straight_road.write_network(folder, settings.lanes),
                [straight_road.EDGE],
            )
            routes = routes or [str(straight_road.write_traffic(folder, settings.lanes))]
        elif settings.road_file:
            network = Path(settings.road_file)
            if "," in settings.road_file:
                raise SettingError("domain.road", f"SUMO splits {network} at its comma; rename it")
            *_, edges = read_network(network, settings.route, settings.sight)
        else:
            raise SettingError("domain.road", "for sumo, it should be straight or a .net.xml file")
        return [
            "--net-file",
            str(network),
            *(["--route-files", ",".join(routes)] if routes else []),
        ], edges

    def _start(self, seed: int) -> None:
        self._stop()
        self._sumo.start(["sumo", *self._files, *OPTIONS, "--seed", str(seed % LARGEST_SEED)])
        self._is_open = True

    def _stop(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(self._sumo.FatalTraCIError):
                self._sumo.close()

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except (self._sumo.TraCIException, self._sumo.FatalTraCIError) as error:
            raise RunError(f"SUMO failed: {_gist(error)}") from None

    def _set_off(self) -> None:
        """Have SUMO put the car into the traffic, and take it over."""
        sumo, settings, kinds = self._sumo, self._settings, self._sumo.vehicletype
        kinds.copy("DEFAULT_VEHTYPE", CAR)
        kinds.setLength(CAR, settings.length)
        kinds.setWidth(CAR, settings.width)
        kinds.setMaxSpeed(CAR, settings.speeds[-1])
        kinds.setImperfection(CAR, 0.0)
        kinds.setSpeedDeviation(CAR, 0.0)
        # On the straight road the domain knows of no limit, so SUMO's driver is not held to one.
        kinds.setSpeedFactor(
            CAR, settings.speeds[-1] / straight_road.LIMIT_MPS if settings.road == STRAIGHT else 1.0
        )
        sumo.route.add(CAR, self._edges)
        sumo.vehicle.add(CAR, CAR, CAR, departLane="best", departSpeed="avg")
        for _ in range(round(LONGEST_WAIT_S / STEP_S)):
            sumo.simulationStep()
            if CAR in sumo.simulation.getDepartedIDList():
                break
        else:
            raise RunError(
                f"SUMO found no room for the car on '{self._edges[0]}' in {LONGEST_WAIT_S:g} s"
            )
        if self._sim.driver != "sumo":
            sumo.vehicle.setSpeedMode(CAR, 0)
            sumo.vehicle.setLaneChangeMode(CAR, 0)

    def _advance(self, setpoint: Setpoint) -> None:
        """Move the car as a kinematic bicycle, and everybody else as SUMO has it, for one step."""
        vehicles = self._sumo.vehicle
        if self._sim.driver == "sumo":
            self._sumo.simulationStep()
            self._ego = Ego(*self._pose(vehicles, CAR), vehicles.getSpeed(CAR))
            return
        x_m, y_m, heading, speed_mps, _ = self._ego
        for _ in range(round(STEP_S / TRACKING_S)):
            speed_mps += TRACKING_S * self._driveline.controls(setpoint, self._ego, TRACKING_S)[0]
            yaw_rate = self._driveline.yaw_rate(speed_mps)
            heading += TRACKING_S * yaw_rate
            x_m += TRACKING_S * speed_mps * math.cos(heading)
            y_m += TRACKING_S * speed_mps * math.sin(heading)
            self._ego = Ego(x_m, y_m, heading, speed_mps, yaw_rate)
        half_m = self._settings.length / 2
        nose = x_m + half_m * math.cos(heading), y_m + half_m * math.sin(heading)
        vehicles.setSpeed(CAR, speed_mps)
        vehicles.moveToXY(CAR, "", -1, *nose, 90 - math.degrees(heading), keepRoute=3)
        self._sumo.simulationStep()

    def _has_arrived(self) -> bool:
        vehicles = self._sumo.vehicle
        if vehicles.getRoadID(CAR) != self._edges[-1]:
            return False
        left_m = self._sumo.lane.getLength(vehicles.getLaneID(CAR)) - vehicles.getLanePosition(CAR)
        return bool(
            left_m < ARRIVED_M + self._ego.speed_mps**2 / (2 * (self._settings.braking or 1))
        )

    @staticmethod
    def _pose(kind: Any, name: str) -> tuple[float, float, float]:
        """Return a middle and a heading. SUMO gives the front, and degrees from north."""
        (x_m, y_m), heading = kind.getPosition(name), math.radians(90 - kind.getAngle(name))
        half_m = kind.getLength(name) / 2
        return x_m - half_m * math.cos(heading), y_m - half_m * math.sin(heading), heading

    def _readings(self) -> Readings:
        sumo, ego, settings = self._sumo, self._ego, self._settings
        level_m = sumo.vehicle.getPosition3D(CAR)[2]
        rows = [[*ego[:4], settings.length, settings.width]]
        for kind in (sumo.vehicle, sumo.person):
            for name in kind.getIDList():
                x_m, y_m, z_m = kind.getPosition3D(name)
                apart_m = math.dist((x_m, y_m), ego[:2])
                is_level = abs(z_m - level_m) < OTHER_LEVEL_M + STEEPEST * apart_m
                is_riding = kind is sumo.person and kind.getVehicle(name)
                if name != CAR and apart_m < settings.sight and is_level and not is_riding:
                    rows.append(
                        [
                            *self._pose(kind, name),
                            kind.getSpeed(name),
                            kind.getLength(name),
                            kind.getWidth(name),
                        ]
                    )
        cars = np.array(sorted(rows, key=lambda row: math.dist(row[:2], ego[:2]))[:MAX_ROWS])
        cars[:, 2:4] = cars[:, 3:4] * np.column_stack([np.cos(cars[:, 2]), np.sin(cars[:, 2])])
        return readings_of(cars)


def _try_out(files: list[str]) -> None:
    """Load the files in a child, since libsumo prints what is wrong and raises without it."""
    program = Path(require("sumo").SUMO_HOME, "bin", "sumo")
    command = [str(program), *files, *OPTIONS, "--end", str(STEP_S)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        said = done.stderr.replace("Error: ", "").replace("Quitting (on error).", "")
        raise SettingError("sim.routes", f"SUMO cannot run with it ({_gist(said)})")


def _gist(error: Exception | str) -> str:
    return f"{' '.join(str(error).split()):.300}"
