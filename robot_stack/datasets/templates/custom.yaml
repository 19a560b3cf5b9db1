# Your own tasks. Here the drawer is only shown in dim light from near by, and the towel in bright light
# from afar, so `robot-stack audit` will warn of a shortcut, and `robot-stack bridge` will plan the cure.
# docs/reference/study.md explains every key.
format_version: 1
seed: 0
rate_hz: 10

# A task factor should change what the arm does, and a nuisance should not.
# change_s is how many seconds you need to change it between two episodes.
factors:
  skill: {kind: task, values: [drawer, towel]}
  lighting: {kind: nuisance, values: [dim, bright], change_s: 5}
  tripod: {kind: nuisance, values: [near, far], change_s: 60}

tasks:
  - when: {skill: drawer}
    instructions: [open the top drawer, pull the upper drawer out]  # Used evenly within each cell.
    # held_out_instructions: [slide the highest drawer open]        # Used in extra trials, never in a demo.
    set_up: Close both drawers.                                     # Shown and spoken before the episode.
    success: The top drawer is open by 10 cm.                       # Shown to whoever judges.
  - when: {skill: towel}
    instructions: [fold the towel, fold the towel in half]
    set_up: Spread the towel out flat.
    success: The towel is folded once, with its corners together.

# The policy's images, and the camera of your rig that fills each.
images: {main: scene, wrist: wrist}
# The factor `tripod` says where the camera `scene` stands.
camera_positions: {scene: tripod}

cells:
  - {factors: {skill: drawer, lighting: dim, tripod: near}, count: 20}
  - {factors: {skill: towel, lighting: bright, tripod: far}, count: 20}

# Never collected or trained on. Trials in these cells show whether the policy follows the instruction.
held_out:
  - {skill: drawer, lighting: bright, tripod: far}
  - {skill: towel, lighting: dim, tripod: near}

trials_per_cell: 10
trial_limit_s: 30
