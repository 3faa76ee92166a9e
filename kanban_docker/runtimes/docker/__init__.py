"""Workers as locked-down Docker containers."""
