"""The declared schema of each stored table."""
