_target_: sane_jax.MLP
hidden: [16]       # the size of each hidden layer
activation: tanh   # tanh, relu or logistic
