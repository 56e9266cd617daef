"""Constellations, channels and SNR conventions."""
