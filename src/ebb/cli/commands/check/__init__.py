"""The command `ebb check`, and what it prints."""
