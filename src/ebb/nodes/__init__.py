"""What is known about a node: whether it is on its way out, and what keeps it."""
