defaults:
  - common
  - batching
  - _self_
  - algo: sane
  - task: cartpole
  - policy: null

policy: null            # linear, mlp, recurrent, conv or FILE.py:NAME; null is the method's own
seed: 0
runs: 1                 # independent runs, with seeds from seed to seed + runs - 1
goal: null              # first_success or robust; null is the task's own
max_episodes: null      # budget of each run; null is the task's own
max_steps: null         # length of an episode; null is the task's own
starts: null            # episodes for each genome; null is 1, or 8 shared ones if robust
validation_starts: 64   # on which goal=robust picks the champion
stop_at_success: true   # false goes on evolving after the first success
kernel: auto            # or portable, fused (one GPU kernel an episode) or plain (ordinary vmap)
shard: runs             # what several devices share out: runs or population

resume: null              # the folder of a run or a sweep to go on with
init_from: null           # a run's folder to start from, or FILE.py:NAME for a module's weights
trust: false              # true runs code that those folders name, though you have not named it
checkpoint_seconds: null  # null is 10, or more if saving would take over 1% of the time
tensorboard: false        # true logs learning curves in the run's folder
objective: auto           # ranks a sweep's jobs; or episodes, test_fitness, test_return, generalization

distributed:              # for one run over several hosts, each of which gets the same command
  coordinator: null       # HOST:PORT of process 0, or auto on Slurm
  processes: null         # how many there are
  process_id: null        # this one's number

hydra:
  job:
    name: train
  help:
    header: |
      Evolve controllers, and save them with their results.

        sane-jax train algo=sane pole_length=2.0
        sane-jax train algo=ga start=centered runs=50 hydra.run.dir=out/ga
        sane-jax train -m algo=sane,ga,ccga pole_length=0.5,1.0,2.0 runs=20
        sane-jax train resume=out/ga max_episodes=400000
        sane-jax train init_from=out/ga pole_length=1.0

      A null setting is the task's or the method's own. On cart-pole these are
      goal=first_success, max_episodes=200000 and max_steps=120000.
