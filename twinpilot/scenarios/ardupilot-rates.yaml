# An ArduCopter in Guided, flown by thrust and body rates. It is engaged in a hover.
# The lags, the drag and the delay are those of stock firmware in its own simulator.
extends: px4-rates

domain:
  rates:
    rate_acceleration: 19  # at most ATC_ACCEL_R_MAX and ATC_ACCEL_P_MAX
    rate_lag: 0.03
    thrust_lag: 0.025
    drag: 0.4

vehicle:
  url: udpin://127.0.0.1:14551
  command_timeout: 0.2  # s; at least GUID_TIMEOUT, which comes as 3
