"""What the shells are made of. The shells themselves are yours, and only wire these together."""
