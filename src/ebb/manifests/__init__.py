"""API JSON and users' files into the model."""
