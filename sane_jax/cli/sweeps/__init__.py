"""Hydra's multirun: planning the jobs, training them in batches, and ranking them."""
