"""Finds users for items."""
