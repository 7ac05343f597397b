"""`faraday doctor`: trying each part of a run, a pilot, and the plan as it is printed."""
