"""Clicks lost in simulated worlds, by Shelfwise and by Vowpal Wabbit."""
