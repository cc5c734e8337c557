"""Work on files and simulated traffic."""
