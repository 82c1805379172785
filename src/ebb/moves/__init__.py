"""Moving pods: what may be evicted, where each pod goes, and the next step of a move."""
