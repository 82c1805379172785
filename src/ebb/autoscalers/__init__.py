"""Who removes each node once it is empty, and which pods that manager will not evict.

One file holds each manager's facts. `registry` says whose a node is.
"""
