"""Design criteria, symmetries and the search for good codes."""
