"""Scoring thousands of nodes at once. Arrays only rank: whether a pod fits is decided in `fit`."""
