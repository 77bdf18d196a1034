"""Rewriting a traced step into a form that a device runs faster."""
