"""From a request to a shelf or a page."""
