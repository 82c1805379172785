"""The command `ebb status`, and what it prints."""
