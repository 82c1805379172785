"""The command `ebb plan`, and what it prints."""
