"""Where things run: actors, their resources, and slots. No other package imports Ray."""
