"""Statistics, plots, the report and the papers' experiments."""
