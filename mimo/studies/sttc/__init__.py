"""The `mimo sttc` commands."""
