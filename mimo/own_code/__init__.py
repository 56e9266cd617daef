"""Users' own Python code, such as detectors and jobs: what it is, and how it travels."""
