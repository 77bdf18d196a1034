"""What is particular to a CPU, to a GPU, and to simulators on the host."""
