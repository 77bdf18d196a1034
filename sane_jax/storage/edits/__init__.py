"""Noticing that a task has been edited, by replaying what `task_record` kept of it."""
