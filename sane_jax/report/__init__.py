"""Statistics, plots and the HTML page."""
