"""Faults on real Kafka. `make faults` runs the long form."""
