"""The coding agents that a policy directs through `coding_agent.py`."""
