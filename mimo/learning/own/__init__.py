"""Users' own networks: torch modules with the signature of a plug-in."""
