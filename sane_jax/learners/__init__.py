"""The temporal-difference baselines of the SANE paper."""
