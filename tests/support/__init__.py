"""Builders, references and the live harness, shared by the tests and the benchmarks."""
