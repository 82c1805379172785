"""What each node autoscaler does, and what nodes cost.

One file holds each autoscaler's facts, its simulated behaviour and the advice on its settings.
`registry` says whose a node is.
"""
