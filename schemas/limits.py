"""The stated limits. Each lies above real use; past it, input is refused with a message."""

ID_BYTES = 256
EVENT_BYTES = 256 * 1024
BODY_BYTES = 16 * 1024 * 1024
REQUEST_BYTES = 1024 * 1024
EVENTS_PER_BODY = 100_000
RECORD_BYTES = 480 * 1024  # an item or a user, after all its updates are merged
NESTING = 16
SHELF_ITEMS = 2_000
PAGE_SHELVES = 50
TAXONOMY_DEPTH = 16
CANDIDATES = 10_000
VALUES_PER_FIELD = 1_000
CONTEXT_VALUES_PER_FIELD = 16
VECTOR_LENGTH = 4_096
COUNT = 1_000_000
REWARD = 1e6
