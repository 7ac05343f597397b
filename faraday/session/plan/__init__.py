"""What a run will take in GPUs, memory, hours and dollars, and which layouts can't work at all."""

from faraday.session.plan.layouts import layout_problems

__all__ = ["layout_problems"]
