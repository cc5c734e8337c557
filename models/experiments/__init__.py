"""Which arm a user is in, and what the sums of an experiment show."""
