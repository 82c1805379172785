"""Why a plan cannot remove the other nodes, and what fixing each cause would save.

`grouping` sorts a plan's reasons by cause and workload. `fixes` has the patch for each, and makes
the same change to a copy of the cluster. `lasting` says where that patch belongs. `trials` plans on
such copies, for `ranking` and for `waiving`. Plan options waive nothing, so a command that evicts
never ignores a blocker.
"""
