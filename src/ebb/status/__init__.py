"""`ebb status`. Each replica's `recorder` adds to a `record` in the cluster. The command reads that
with the rest of the `install`, sends a `probe` through the API server, and makes a `diagnosis`.
"""
