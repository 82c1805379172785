"""A replace-first move in flight: what the cluster shows of it, and its next step."""
