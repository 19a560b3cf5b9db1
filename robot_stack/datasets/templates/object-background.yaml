# Each object is demonstrated alone, with its own camera and background. Trials show both objects.
# docs/reference/study.md explains every key.
format_version: 1
seed: 0
rate_hz: 10

factors:
  object:
    kind: task
    values: [banana, watermelon, sponge]  # The sponge is in no cell: `bridge` will use it.
    change_s: 5
  viewpoint:
    kind: nuisance
    values: [left, right]
    change_s: 0
  background:
    kind: nuisance
    values: [yellow_cloth, bare_table]
    change_s: 30

target_factor: object     # Names the object to pick.
camera_factor: viewpoint  # Names the one camera that the policy sees.
background_factor: background  # Names what covers the table.
instruction: put the {object} on the plate

scene:
  objects: target
  placement: fixed
  # Metres from the arm's base, x ahead and y to its left. One for each object, in order, and a spare.
  spots_m: [[0.28, 0.13], [0.28, -0.13], [0.28, 0.0], [0.39, 0.19]]
  plate_m: [0.42, 0.0]
  jitter_m: 0.02
  jitter_deg: 10

cells:
  - {factors: {object: banana, viewpoint: left, background: yellow_cloth}, count: 20}
  - {factors: {object: watermelon, viewpoint: right, background: bare_table}, count: 20}

# Never collected or trained on. Trials in these cells show whether the policy follows the instruction.
held_out:
  - {object: banana, viewpoint: right, background: bare_table}
  - {object: watermelon, viewpoint: left, background: yellow_cloth}

trials_per_cell: 10
trial_limit_s: 8
