"""The `mimo detect` command."""
