"""Programs that are copied into a workspace. The host never imports them."""
