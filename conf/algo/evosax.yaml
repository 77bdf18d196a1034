_target_: sane_jax.Evosax
name: SNES            # of any of evosax's methods, such as PGPE, Open_ES, Sep_CMA_ES or PSO
population_size: 32
sigma: 1.0            # the unit in which it measures weights, and so their first deviation
options: {}           # numbers for its constructor or its Params: +algo.options.learning_rate=0.05
