#!/usr/bin/env bash
# Makes the two shipped collision predictors, in about twenty minutes of one core.
set -euo pipefail
shipped=$(dirname "$0")/../twinpilot/scenarios
records=$(mktemp -d)
trap 'rm -r "$records"' EXIT

record() { # FOLDER SCENARIO EPISODES SEED [KEY=VALUE...]
    local settings=("${@:5}" planner.proposer=none)
    twinpilot run "$2" --episodes "$3" --seed "$4" --record "$records/$1" "${settings[@]/#/--set=}"
}

record highway/1 highway 40 500700
record highway/2 highway-dense 150 500500
record highway/3 highway-dense 300 500200 policy=random sim.config.vehicles_density=1.8
record highway/4 highway-dense 100 500100 policy=random sim.config.vehicles_density=2
twinpilot train predictor "$records"/highway/* --base none --rollouts 2 \
    --force --out "$shipped/highway.predictor.onnx"

for body in racecar rover uav; do
    record "navigation/crowd-$body" $body 110 510000 sim.world=crowd
    record "navigation/forest-$body" $body 15 520000 sim.time_limit=20
    record "walls/hostile-$body" $body 12 530000 policy=hostile sim.time_limit=5
done
# Behind the gate nothing that stands still is ever hit, so that is learned from rollouts.
twinpilot train predictor "$records"/walls/* --base none --rollouts 1 --out "$records/walls.onnx"
twinpilot train predictor "$records"/navigation/* --base "$records/walls.onnx" --rollouts 0 \
    --force --out "$shipped/navigation.predictor.onnx"
