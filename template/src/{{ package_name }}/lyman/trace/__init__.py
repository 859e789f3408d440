"""Traces: each turn recorded in a file of JSON Lines, to be read, viewed and replayed."""
