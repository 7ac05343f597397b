"""The harness: it plays one episode between a policy and a sandbox."""
