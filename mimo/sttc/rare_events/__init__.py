"""Low error rates, by importance sampling and conditional Monte Carlo."""
