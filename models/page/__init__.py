"""From a request to a shelf."""
