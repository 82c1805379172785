"""A small scenario for `ebb simulate`."""

SMALL = {"name": "small", "price": 0.05, "allocatable": {"cpu": 2, "memory": "8Gi"}}
SIZES = [{"cpu": "500m", "memory": "1Gi"}]
SCENARIO = {
    "version": 1,
    "zones": ["a", "b"],
    "nodeTypes": [SMALL],
    "workloads": [
        {"name": "web", "count": 3, "peak": [6, 12], "sizes": SIZES, "spreads": ["zone"]}
    ],
}
