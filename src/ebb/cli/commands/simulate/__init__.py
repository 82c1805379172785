"""The command `ebb simulate`, and what it prints."""
