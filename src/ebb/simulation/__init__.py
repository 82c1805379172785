"""A cluster through time, under ebb and under the alternatives."""
