"""Estimates from logs what other policies would have earned."""
