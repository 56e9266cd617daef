"""Learned detectors: the trainer, model files and CUDA graphs."""
