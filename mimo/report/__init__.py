"""Tables, plots and reports, made from stored results only."""
