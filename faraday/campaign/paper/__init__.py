"""The manuscript: its sources, its checks, its figures and its typesetting."""
