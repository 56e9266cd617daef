"""Microsimulation: competitions, votes, features and the gate."""
