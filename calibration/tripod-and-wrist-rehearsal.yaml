# Practise a study from `--template custom` with no hardware. The prompts are those of a real rig.
#   robot-stack collect my-study --rig calibration/tripod-and-wrist-rehearsal.yaml
format_version: 1

arm: {driver: piper}
teleop: {driver: leader}  # The scripted operator holds it.

cameras:
  scene: {driver: realsense, serial: "1", rate_hz: 15, mains_hz: 50}
  wrist: {driver: realsense, serial: "2", rate_hz: 15, mains_hz: 50, mount: wrist}

emulation:
  attended: true
  cameras:
    scene:  # The emulated tripod moves by itself.
      positions:
        near: {position_m: [0.7, 0.36, 0.4]}
        far: {position_m: [0.92, -0.36, 0.54]}
