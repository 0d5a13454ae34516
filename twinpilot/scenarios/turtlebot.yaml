# A small differential base with a full-circle lidar, sized like a TurtleBot 3 Waffle.
extends: rover

domain:
  length: 0.29
  width: 0.31
  centre: -0.06  # the wheels are ahead of the middle
  margin: 0.05
  max_speed: 0.26
  max_reverse: 0.15
  max_turn_rate: 1.8
  acceleration: 1
  braking: 1
  turn_acceleration: 3
  goal_tolerance: 0.2
  scan:
    beams: 360
    fov: 6.283
    range: 3.5
    min_range: 0.12
    mount: [-0.06, 0, 0]  # unless TF has it
    blank: no_return  # its lidars write 0 where nothing is in reach
  places: {}

vehicle:
  name: ros
  command: twist_stamped  # twist, on Humble
  watchdog: true          # turtlebot3_node keeps its last command for ever
  command_timeout: 0.5    # s within which the watchdog's stop comes

gate:
  state_timeout: 0.45  # a 5 Hz lidar's scan is 0.2 s old when it comes, and the next is 0.2 s away
