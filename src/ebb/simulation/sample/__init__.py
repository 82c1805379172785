"""A small cluster that stands for a large one, so that a first answer comes quickly.

`nodes` picks a share of each kind of node, `workloads` picks the same share of what runs there, and
`cluster` puts the two together.
"""
