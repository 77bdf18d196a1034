_target_: sane_jax.CCGA
species: null          # null is one for each hidden unit, or for each part of a policy
split: null            # the parts of a policy=: layers or units; null is layers
collaborators: best    # both also tries random ones, and keeps the better score
birth_and_death: false  # true starts with few species, and changes them when progress stalls
initial_species: 1      # with birth_and_death, under which `species` is the most there can be
patience: 10            # generations without progress that make a stall
min_improvement: 0.01   # share of the best fitness that counts as progress
min_contribution: 0.01  # share of the team's fitness that a species must add to live
population_size: 50    # of each species
hidden_units: 8
mutation_rate: null    # of each gene of a child; null is 0.001 a bit, or 0.1 a real weight
neurons: bits          # bits (labelled connections) or real (fully connected)
connections: 5         # of a neuron of bits
weight_range: 2.5
recurrent: false

inner:
  _target_: sane_jax.GA
  population_size: ${algo.population_size}
  hidden_units: ${algo.hidden_units}
  mutation_rate: ${algo.mutation_rate}
  neurons: ${algo.neurons}
  connections: ${algo.connections}
  weight_range: ${algo.weight_range}
  recurrent: ${algo.recurrent}
