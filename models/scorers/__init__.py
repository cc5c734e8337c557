"""Trained scorers of (user, item) pairs, and votes among them. They serve with no training library."""
