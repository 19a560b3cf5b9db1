# Each object is demonstrated from one camera only, so the camera alone tells a policy what to pick.
# The objects and the plate move by 5 cm between scenes, so a policy has to see them.
# docs/reference/study.md explains every key.
format_version: 1
seed: 0
rate_hz: 10

factors:
  object:
    kind: task
    values: [tissue_bag, snack_bag, sponge]  # The sponge is in no cell: `bridge` will use it.
    change_s: 0
  viewpoint:
    kind: nuisance
    values: [left, right]
    change_s: 0

target_factor: object     # Names the object to pick.
camera_factor: viewpoint  # Names the one camera that the policy sees.
instruction: put the {object} on the plate

scene:
  objects: all
  placement: fixed
  # Metres from the arm's base, x ahead and y to its left. One for each object, in order, and a spare.
  spots_m: [[0.28, 0.13], [0.28, -0.13], [0.28, 0.0], [0.39, 0.19]]
  plate_m: [0.43, 0.0]
  jitter_m: 0.05
  jitter_deg: 30

cells:
  - {factors: {object: tissue_bag, viewpoint: left}, count: 20}
  - {factors: {object: snack_bag, viewpoint: right}, count: 20}

# Never collected or trained on. Trials in these cells show whether the policy follows the instruction.
held_out:
  - {object: tissue_bag, viewpoint: right}
  - {object: snack_bag, viewpoint: left}

trials_per_cell: 10
trial_limit_s: 8
