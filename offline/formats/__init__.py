"""Readers that turn a file into Shelfwise events."""
