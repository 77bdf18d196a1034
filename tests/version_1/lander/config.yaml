device: auto
compilation_cache: true
seed: 0
runs: 2
goal: null
max_episodes: 200
max_steps: null
starts: 2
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
  _target_: sane_jax.ES
  population_size: 8
  hidden_units: 2
  sigma: 1.0
  optimizer: sgd
  learning_rate: null
  sigma_learning_rate: null
  bias: true
  recurrent: false
task:
  _target_: /project/lander.py:Lander
  gravity: 1.6
