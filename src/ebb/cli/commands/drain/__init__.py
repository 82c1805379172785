"""The command `ebb drain`, and what it prints."""
