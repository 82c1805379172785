"""Which nodes to add for Pending pods, and where a cheaper node pays.

`advice` asks `new_nodes`, which tries the `supply` as `template_nodes`, and then asks for swaps.
"""
