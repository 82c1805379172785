"""The command `ebb consolidate`, and what it prints."""
