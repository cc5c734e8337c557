"""The shard, the agents, and the journal and checkpoints on SQLite and on Kafka."""
