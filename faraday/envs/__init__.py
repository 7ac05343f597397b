"""Environments: the `Env` base class, and figure replication, which is the default one."""
