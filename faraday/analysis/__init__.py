"""From scores to conclusions: statistics, the audit and reports. Nothing here plays or judges."""
