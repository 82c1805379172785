"""Which nodes can go, where their pods land, and in what order to evict them.

`plan` starts from the `candidates`, and `search` tries sets on the `drain_simulator`, within
the `limits`. For a real drain, `batch` keeps the nodes for which `eviction_order` finds commands.
"""
