"""The `mimo train` command."""
