"""Advice on a whole cluster: what blocks its nodes, what is set up wrongly, and a zone's loss."""
