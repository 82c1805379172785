"""Run each as `.venv/bin/python -m benchmarks.NAME`. docs/benchmarks.md has the results."""
