"""One pod on one node: whether it fits, on which cards, and which node is best."""
