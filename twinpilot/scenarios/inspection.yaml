# A drone photographs three towers, twice over, and comes home early if its battery runs low.
extends: uav

domain:
  height_band: [0.4, 12]
  places:
    north tower: [20, 5]
    south tower: [13, -5]
    west tower: [8, 4]

sim:
  endurance: 600  # s on a full battery

mission:
  endurance: 600
  say: >-
    Fly to each tower at 10 m, hover 5 s and take a photo,
    come home if the battery is low, repeat twice
