"""Spreading work over the machines of a Ray cluster."""
