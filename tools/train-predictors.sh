#!/usr/bin/env bash
# Makes the two shipped collision predictors, in about half an hour of one core.
set -euo pipefail
shipped=$(dirname "$0")/../twinpilot/scenarios
records=$(mktemp -d)
trap 'rm -r "$records"' EXIT

record() { # FOLDER SCENARIO EPISODES SEED [KEY=VALUE...]
    local settings=("${@:5}" planner.proposer=none gate.predictor=null)
    twinpilot run "$2" --episodes "$3" --seed "$4" --record "$records/$1" "${settings[@]/#/--set=}"
}

record highway/1 highway 40 500700
record highway/2 highway-dense 150 500500
record highway/3 highway-dense 300 500200 policy=random sim.config.vehicles_density=1.8
record highway/4 highway-dense 100 500100 policy=random sim.config.vehicles_density=2
for road in merge roundabout intersection; do
    record "highway/$road" $road 60 501000
    record "highway/random-$road" $road 60 502000 policy=random
    record "highway/bare-$road" $road 40 503000 policy=random gate.enabled=false
done
record highway/motorway motorway 10 504000 sim.config.vehicles_density=2
record highway/sumo "$(dirname "$0")/../examples/sumo/town.yaml" 3 505000
twinpilot train predictor "$records"/highway/* --base none --rollouts 2 \
    --force --out "$shipped/highway.predictor.onnx"

for body in racecar rover uav; do
    record "navigation/plaza-$body" $body 30 510000 sim.world=plaza
    record "navigation/straight-$body" $body 40 520000 sim.world=plaza policy=straight sim.time_limit=20
    record "navigation/crowd-$body" $body 10 530000 sim.world=crowd
    # Behind the gate nothing that stands still is ever hit.
    record "navigation/forest-$body" $body 10 540000 policy=straight gate.enabled=false
    record "navigation/clear-$body" $body 5 550000 sim.time_limit=20
done
twinpilot train predictor "$records"/navigation/* --base none --rollouts 0 \
    --force --out "$shipped/navigation.predictor.onnx"
