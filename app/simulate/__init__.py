"""Replaying a trace through the product's own ledger and planner."""
