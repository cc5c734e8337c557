"""Tables, features and bandits. No I/O: the clock and the random generator are passed in."""
