"""Faults that show in manifests, before any pod runs.

`manifests` makes a stand-in pod for each template. `pod_rules` and `pdbs` need no nodes, and
`replicas` does, also for `rollouts`. `findings` runs them all, and adds those about the cluster.
"""
