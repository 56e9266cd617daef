"""Monte Carlo studies of MIMO radio links."""
