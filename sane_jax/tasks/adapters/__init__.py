"""Other libraries' environments as tasks."""
