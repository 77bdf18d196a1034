"""Deciding which episodes step together, and when."""
