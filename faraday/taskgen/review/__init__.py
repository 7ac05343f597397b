"""Reviewing a task set in a browser: accept, reject or mend each task."""
