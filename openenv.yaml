spec_version: 1
name: appsec_gym
version: "0.1.0"
description: Reinforcement-learning environments for defensive application security
validation:
  reward:
    # The last step of a shaped episode may have a negative reward that cancels earlier ones.
    range: [-1.0, 1.0]
    floor_margin: 0.1
  resources:
    cpu: 1
    memory_mb: 1024
    disk_mb: 1024
    episode_timeout_s: 120
  network:
    mode: no-network
  capabilities:
    verifier:
      kind: reward_channel
    task_api: true
  types:
    tags: [security]
  execution:
    dockerfile: Dockerfile
    context: "."
    # A manifest names one plan. Repair's is the one that needs the image's runtimes.
    probe_path: deploy/validation/repair.json
