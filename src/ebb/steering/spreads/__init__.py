"""Spreads that need more than counting: in a rollout, shared, or weighted."""
