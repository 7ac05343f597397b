"""Replication with no API model: small experiments, a coder made of rules, and a scripted researcher."""
