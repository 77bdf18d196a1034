# Shared by every verb.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

device: auto              # auto, cpu or cuda
compilation_cache: true   # keep compiled programs between commands

hydra:
  # Hydra would write into a folder before anyone checks that it holds no earlier run.
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  help:
    app_name: sane-jax ${hydra.job.name}
    template: |
      ${hydra.help.header}
      == Choices (group=option) ==

      $APP_CONFIG_GROUPS
      == Settings (key=value) ==

      $CONFIG
      Choose the output folder with hydra.run.dir=DIR. Hydra's own flags: --hydra-help.
