# Copy this file to a folder of your own. `calibrate` saves its results beside it.
# `robot-stack doctor` lists your serials and paths, and docs/reference/rig.md explains every key.
format_version: 1

arm:
  driver: piper
  model: piper            # Or piper_x, piper_l or piper_h.
  interface: can_arm      # As named by scripts/can-up.
  max_speed_rad_s: 0.5    # For the first motion. The default is 1.5.
  # In metres from the middle of the base's underside: x ahead, y to its left, z up.
  table_height_m: 0.0
  workspace_min_m: [-0.15, -0.6, -0.5]
  workspace_max_m: [0.75, 0.6, 0.8]

cameras:
  # mains_hz picks an exposure that does not flicker under your lamps. It is 60 in North America.
  left: {driver: realsense, serial: "000000000001", mains_hz: 50, white_balance_k: 4600}
  right: {driver: realsense, serial: "000000000002", mains_hz: 50, white_balance_k: 4600}

teleop: {driver: keyboard}
# teleop: {driver: leader, interface: can_leader}
# teleop: {driver: shared_leader, firmware: S-V1.8-2}
# teleop: {driver: gamepad, path: /dev/input/by-id/usb-NAME-event-joystick}

# pedal: {path: /dev/input/by-id/usb-NAME-event-kbd}
