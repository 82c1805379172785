"""Which nodes to add for Pending pods, and where a cheaper node pays.

`advice` asks `new_nodes` and `node_replacement`, which try the catalogue's `template_nodes`.
"""
