"""Kubernetes objects into the model, and snapshots out."""
