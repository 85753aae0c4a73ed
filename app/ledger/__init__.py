"""What each node offers, and the claims and holds on it."""
