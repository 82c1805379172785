"""Which nodes the cluster should have. The controller and the simulator both ask here.

`ranking` puts the nodes in one order, and `ebbing` takes from its top those that the cluster can
spare, by the sums of `room`. Steering, the soft taint and the consolidation loop all work on those
nodes. `payback` says whether a drain of one pays, by the `forecast`, and `pacer` picks a batch.
"""
