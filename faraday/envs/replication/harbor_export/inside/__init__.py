"""Programs that are copied into an exported task, and never run on the host."""
