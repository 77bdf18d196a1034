_target_: sane_jax.CoSyNE
population_size: 30    # of each weight's subpopulation
hidden_units: 1
mutation_rate: null    # of each weight of a child; null is 0.3, or less for a large policy
weight_range: null     # of the first population; null is 10, or 2 with a policy
mutation_scale: 0.3    # of the Cauchy noise
activation: tanh       # or logistic
bias: false
recurrent: null        # null is true only if the task is partially observed
