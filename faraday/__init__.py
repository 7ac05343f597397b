"""Faraday trains a researcher agent to replicate papers' figures, by reinforcement learning.

The public Python interface is `faraday.algorithm`. Every other module is internal.
"""
