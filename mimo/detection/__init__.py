"""DetNet and the classical MIMO detectors."""
