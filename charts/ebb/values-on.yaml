# Turns ebb on for the whole cluster. Add `--set dryRun=true` to watch first.
# Afterwards, set your node autoscaler to remove only empty nodes. `ebb simulate` says where.
dryRun: false
# Choose the pods of each scale-down. The label kube-ebb.io/enabled=false keeps a workload or a namespace out.
allWorkloads: true
# Keep new pods off the nodes that the cluster can spare.
taintEbbingNodes: true
# Drain or replace a node when that pays.
consolidate: true
# Start a replacement before someone else's eviction, as in an upgrade.
evacuate: true
# Put each replacement on the node that was planned for it.
land: true
