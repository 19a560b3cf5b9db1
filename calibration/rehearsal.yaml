# Practise with no hardware. The prompts are those of a real rig, and a camera stalls in the second episode.
#   robot-stack collect my-study --rig calibration/rehearsal.yaml
format_version: 1

arm: {driver: piper}
teleop: {driver: leader}  # The scripted operator holds it.

cameras:
  left: {driver: realsense, serial: "1", rate_hz: 15, mains_hz: 50}
  right: {driver: realsense, serial: "2", rate_hz: 15, mains_hz: 50}

emulation:
  attended: true
  cameras:
    left: {position_m: [0.62, 0.42, 0.42]}
    right: {position_m: [0.62, -0.42, 0.42]}
  faults:
    - {kind: camera_stalled, camera: left, take: 2, after_s: 1.5, for_s: 1}
