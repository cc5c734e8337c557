"""A generated music service and its listeners."""
