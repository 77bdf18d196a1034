device: auto
compilation_cache: true
seed: 0
runs: 1
goal: null
max_episodes: 40
max_steps: null
starts: 1
validation_starts: 4
stop_at_success: true
kernel: auto
shard: runs
resume: null
init_from: null
checkpoint_seconds: null
tensorboard: false
objective: auto
distributed:
  coordinator: null
  processes: null
  process_id: null
algo:
  _target_: sane_jax.AHC2
  hidden_units: 5
  actor_rate: 1.0
  actor_hidden_rate: 0.2
  critic_rate: 0.2
  critic_hidden_rate: 0.05
  discount: 0.9
  weight_range: 0.1
  angular_velocity_range: 2.01
task:
  _target_: /project/barometer.py:Barometer
