"""Reads Kubernetes objects, users' files and Prometheus into the model."""
