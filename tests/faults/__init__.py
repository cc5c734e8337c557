"""Faults on real Kafka. `python -m faults --count 60`, from the folder `tests`, runs the long form."""
