"""What the nodes cost and what was disrupted, day by day, and the report that is made from it.

Each replica has an `observer`. It adds what it saw to the one `record` through `merge`, and
`summary` turns the record into the figures that the CLI and the metrics show.
"""
