"""What users write and read: events, requests, answers and configuration."""
