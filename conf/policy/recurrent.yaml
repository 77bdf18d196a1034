_target_: sane_jax.Recurrent
hidden: [8]   # the size of each layer of gated recurrent units
