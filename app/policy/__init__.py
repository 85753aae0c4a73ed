"""Decisions: whether a pod fits, where it goes, and who goes first."""
