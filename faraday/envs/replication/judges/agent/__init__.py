"""The rubric judge and the baseline judge: Codex, in a sandbox of its own."""
