"""The method's nouns (task, episode, verdict) and the run folder that stores them."""
