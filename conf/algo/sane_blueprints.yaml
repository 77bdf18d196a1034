_target_: sane_jax.SANEBlueprints
population_size: 200   # neurons
blueprints: 100
hidden_units: 5
mutation_rate: 0.1     # of each weight of a child
pointer_mutation_rate: 0.01
weight_range: 6.0      # of the first population
mutation_scale: 0.3    # of the Cauchy noise
activation: tanh       # or logistic
bias: false
recurrent: null        # null is true only if the task is partially observed
