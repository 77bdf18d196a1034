hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: sweep
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra_plugins.sane_jax_launcher.BatchLauncher
  sweeper:
    _target_: hydra_plugins.sane_jax_launcher.CheckedSweeper
    max_batch_size: null
    params: null
  help:
    app_name: sane-jax ${hydra.job.name}
    header: "Evolve controllers, and save them with their results.\n\n  sane-jax train\
      \ algo=sane pole_length=2.0\n  sane-jax train algo=ga start=centered runs=50\
      \ hydra.run.dir=out/ga\n  sane-jax train -m algo=sane,ga,ccga pole_length=0.5,1.0,2.0\
      \ runs=20\n  sane-jax train resume=out/ga max_episodes=400000\n  sane-jax train\
      \ init_from=out/ga pole_length=1.0\n\nA null setting is the task's or the method's\
      \ own. On cart-pole these are\ngoal=first_success, max_episodes=200000 and max_steps=120000.\n"
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Choices (group=option) ==


      $APP_CONFIG_GROUPS

      == Settings (key=value) ==


      $CONFIG

      Choose the output folder with hydra.run.dir=DIR. Hydra''s own flags: --hydra-help.

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    sweep_folder:
      _target_: sane_jax.cli.sweep.SweepFolder
  output_subdir: null
  overrides:
    hydra:
    - hydra.sweep.dir=sweep
    - hydra.mode=MULTIRUN
    task:
    - algo=sane
    - algo.population_size=24
    - algo.hidden_units=3
    - runs=2
    - max_steps=60
    - stop_at_success=false
    - max_episodes=48
    - pole_length=0.5,1.0
  job:
    name: train
    chdir: false
    override_dirname: algo.hidden_units=3,algo.population_size=24,algo=sane,max_episodes=48,max_steps=60,pole_length=0.5,1.0,runs=2,stop_at_success=false
    id: ???
    num: ???
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /project
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: sane_jax.conf
      schema: pkg
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      task: cartpole
      algo: sane
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: checked
      hydra/launcher: batch
      hydra/output: default
  verbose: false
device: auto
compilation_cache: true
seed: 0
runs: 2
goal: null
max_episodes: 48
max_steps: 60
starts: null
validation_starts: 64
stop_at_success: false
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
  _target_: sane_jax.SANE
  population_size: 24
  networks: null
  hidden_units: 3
  mutation_rate: null
  neurons: bits
  connections: 5
  weight_range: 2.5
  recurrent: false
pole_length: 0.5
start: random
task:
  _target_: sane_jax.CartPole
  pole_length: ${pole_length}
  start: ${start}
  velocities: true
  damping: false
  pole_mass: 0.1
  cart_mass: 1.0
  force: 10.0
  gravity: 9.8
  time_step: 0.02
