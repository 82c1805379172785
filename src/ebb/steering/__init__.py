"""Which pods leave a ReplicaSet, and why."""
