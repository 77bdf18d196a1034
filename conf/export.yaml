defaults:
  - common
  - _self_

run: null      # the folder of a finished run, into which the file is written
format: onnx   # onnx, numpy or c
seed: null     # whose champion; null is that of the best run
name: null     # of the file, and the prefix in C; null is champion, or champion_SEED
trust: false   # true imports a Policy class that the run names, though you have not named it

hydra:
  run:
    dir: .     # Hydra makes this folder, and an export needs none of its own
  job:
    name: export
  help:
    template: |
      Write a champion as a file that runs without sane_jax or JAX.

        sane-jax export run=out/ga format=onnx
        sane-jax export run=out/ga format=c seed=7 name=balance

      == Settings (key=value) ==

      $CONFIG
