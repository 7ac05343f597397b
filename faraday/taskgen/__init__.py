"""Task sets: reading them, scheduling them, and cutting tasks from papers."""
