"""What `ebb simulate --prometheus` reads: `replica_counts` and `node_prices`, through `client`."""
