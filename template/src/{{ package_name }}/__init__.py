"""An agent for a local model. Start reading at agent.py."""
