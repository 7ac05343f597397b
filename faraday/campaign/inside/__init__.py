"""What runs in a campaign's sandboxes. It uses the standard library, and numpy only for arrays."""
