defaults:
  - common
  - _self_

run: null        # the folder of a finished run
episodes: null   # for each champion; null is the task's own, usually 100
max_steps: null  # null is the length of the run's own test episodes
trust: false     # true imports code that the run names, though you have not named it before

hydra:
  job:
    name: evaluate
  help:
    header: |
      Test a run's champions, under the physics that they trained on or under other physics.

        sane-jax evaluate run=out/ga
        sane-jax evaluate run=out/ga pole_length=1.0 episodes=1000
