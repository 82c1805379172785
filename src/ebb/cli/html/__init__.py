"""The report that `--html` writes."""
