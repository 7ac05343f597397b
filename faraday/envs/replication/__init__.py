"""Figure replication: the policy reproduces the one figure that was removed from a paper."""
