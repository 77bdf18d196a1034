"""Each paper's experiments, beside its published figures."""
