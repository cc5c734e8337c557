"""Trains the scorers from logs and outcomes, and compares them."""
