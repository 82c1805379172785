"""The command `ebb fit`, and what it prints."""
