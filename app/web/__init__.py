"""HTTP routes and wire formats."""
