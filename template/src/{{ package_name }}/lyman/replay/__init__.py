"""Today's circuit on a recorded trace. In a test: `assert_replays(AGENT, "refund.jsonl")`."""

from .turns import assert_replays, fork, read_whole, replay

__all__ = ["assert_replays", "fork", "read_whole", "replay"]
