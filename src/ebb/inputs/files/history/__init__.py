"""Replica counts through time, from a spreadsheet, Grafana or Prometheus."""
