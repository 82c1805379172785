"""Whether a pod may be evicted, and which kinds of move it allows."""
