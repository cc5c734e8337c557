"""Finds candidates through indexes, at a cost that does not follow the size of the catalogue."""
