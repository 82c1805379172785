"""Which pods will leave by themselves, and when a node will be needed again.

`outlook` reads the cluster as it is. The other modules learn from what the loop has seen. They
store nothing, and until they have learned something they expect demand to stay as it is.
"""
