"""The command `ebb rebalance`, and what it prints."""
