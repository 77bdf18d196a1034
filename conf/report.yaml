defaults:
  - common
  - _self_

run: null      # the folder of a run or a sweep
trust: false   # true imports code that the run names, though you have not named it before

hydra:
  job:
    name: report
  run:
    dir: .   # the report goes into the run's own folder
  help:
    header: |
      Turn a run or a sweep into report.html, one page that needs no other file.

        sane-jax report run=out/ga

      The page is written into that folder, and its figures and tables into report/ beside it.
