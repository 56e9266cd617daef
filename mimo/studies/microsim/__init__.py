"""The `mimo microsim` commands."""
