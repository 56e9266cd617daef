"""The `mimo detnet train` command."""
