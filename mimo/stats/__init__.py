"""Addressed randomness, intervals, stop rules and paired tests."""
