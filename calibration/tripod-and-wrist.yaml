# A rig for `robot-stack init DIR --template custom`: one camera on a tripod, and one on the gripper.
# Copy this file to a folder of your own, and calibrate each tripod position that the study names:
#   robot-stack calibrate hand-eye scene --position near --rig tripod-and-wrist.yaml
#   robot-stack calibrate hand-eye scene --position far --rig tripod-and-wrist.yaml
#   robot-stack calibrate hand-eye wrist --rig tripod-and-wrist.yaml
format_version: 1

arm:
  driver: piper
  model: piper            # Or piper_x, piper_l or piper_h.
  interface: can_arm      # As named by scripts/can-up.
  max_speed_rad_s: 0.5    # For the first motion. The default is 1.5.

cameras:
  # mains_hz picks an exposure that does not flicker under your lamps. It is 60 in North America.
  scene: {driver: realsense, serial: "000000000001", mains_hz: 50}  # study.yaml says where it stands.
  wrist: {driver: realsense, serial: "000000000002", mains_hz: 50, mount: wrist}

teleop: {driver: leader, interface: can_leader}
