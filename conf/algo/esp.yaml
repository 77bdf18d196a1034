_target_: sane_jax.ESP
population_size: null  # of each unit's subpopulation; null is 40, or 100 if recurrent
hidden_units: 5        # at first
spare_units: 3         # that can be added
trials: 10             # networks that a neuron joins in a generation, on average
patience: 10           # stalled generations before a burst of mutation, and again before resizing
mutation_rate: 0.4     # the chance that one weight of a child changes
weight_range: 6.0      # of the first population
mutation_scale: 0.3    # of the Cauchy noise
activation: tanh       # or logistic
bias: false
recurrent: null        # null is true only if the task is partially observed
