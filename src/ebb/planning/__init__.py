"""Answers about whole clusters: which nodes can go, and what is broken."""
