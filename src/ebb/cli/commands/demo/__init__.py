"""The command `ebb demo`, and what it prints."""
