"""The channel models, one to a file."""
