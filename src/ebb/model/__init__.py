"""Immutable pods, nodes and workloads, and the indexed cluster that holds them."""
