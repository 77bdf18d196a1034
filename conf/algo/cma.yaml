_target_: sane_jax.CMA
population_size: null   # at first; null is 4 + 3 ln n for n weights
sigma: 0.7              # the first step size
separable: null         # true adapts only each weight's own deviation; null is true past 200 weights
doublings: null         # restarts that double the population; null is 3, or 1 if separable
patience: null          # generations between checks for a stall; null is 10 + 30 n / population
