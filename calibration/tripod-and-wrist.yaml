# A rig for `robot-stack init DIR --template custom`: one camera on a tripod, and one on the gripper.
# Copy this file to a folder of your own, and calibrate each tripod position that the study names:
#   robot-stack calibrate hand-eye scene --position near --rig tripod-and-wrist.yaml
#   robot-stack calibrate hand-eye scene --position far --rig tripod-and-wrist.yaml
#   robot-stack calibrate hand-eye wrist --rig tripod-and-wrist.yaml
format_version: 1

arm:
  driver: piper
  interface: can_arm      # As named by scripts/can-up.
  max_speed_rad_s: 0.5    # For the first motion. The default is 1.5.

cameras:
  scene: {driver: realsense, serial: "000000000001"}  # study.yaml says where it stands.
  wrist: {driver: realsense, serial: "000000000002", mount: wrist}

teleop: {driver: leader, interface: can_leader}
