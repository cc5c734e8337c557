"""Linear Thompson sampling under the position-based click model."""
