"""A page's drawing instructions: where each one paints, and how to take some out."""
