"""What keeps the nodes that a plan leaves, and what lifting it would save.

`grouping` sorts a plan's reasons by cause and workload. `fixes` has the patch for each, and makes
the same change to a copy of the cluster. `trials` plans on such copies, for `ranking` and for
`waiving`. No option of a plan waives anything, so a command that evicts cannot be made to.
"""
