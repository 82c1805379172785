"""The command `ebb explain`, and what it prints."""
