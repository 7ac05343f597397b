"""Harbor's tasks as an environment: `env=harbor`."""
