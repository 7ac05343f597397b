"""The pages of `faraday view`. They only read, and trust nothing that a rollout wrote."""
