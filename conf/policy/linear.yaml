_target_: sane_jax.Linear
