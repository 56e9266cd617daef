"""Users' own detectors."""
