"""Research campaigns: draft a task, investigate it under a supervisor, gather evidence, and write it up."""
