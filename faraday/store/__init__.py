"""The stored records (tasks, episodes, verdicts, evaluations) and the folders that hold them."""
