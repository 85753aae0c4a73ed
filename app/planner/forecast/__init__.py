"""When waiting pods will start, by a small model that is played forward. It decides nothing."""
