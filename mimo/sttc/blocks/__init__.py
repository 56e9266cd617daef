"""Linear space-time block codes, the baselines of trellis codes."""
