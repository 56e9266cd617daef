"""The HTML report: one self-contained page, with a module for each of its sections."""
