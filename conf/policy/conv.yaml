_target_: sane_jax.Conv
channels: [8, 16]   # of each convolution
kernel_size: 3
stride: 2
hidden: [16]        # the size of each fully connected layer after them
activation: relu    # tanh, relu or logistic
