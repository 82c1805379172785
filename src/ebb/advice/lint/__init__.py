"""Faults that show in manifests, before any pod runs.

`manifests` stands a pod in for each template. `pod_rules` and `pdbs` need no nodes, and
`replicas` does. `findings` runs them all, and merges theirs with the cluster's.
"""
