"""What producers import. It loads neither numpy nor Faust."""
