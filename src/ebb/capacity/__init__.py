"""When the consolidation loop drains a node. The controller and the simulator both ask here.

`capacity` sums up requests and room, `forecast` remembers how they have changed, and `stalls`
where it was wrong. `payback` says what each drain would save, and `pacer` picks the next batch.
"""
