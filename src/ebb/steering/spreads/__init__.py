"""Spreads that need more than counting: those in a rollout, and weighted ones."""
