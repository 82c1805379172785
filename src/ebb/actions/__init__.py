"""Writes to the cluster that the controller and the CLI share."""
