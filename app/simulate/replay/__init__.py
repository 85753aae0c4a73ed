"""Jobs replayed through time, to measure how long each team waits. `docs/replay.md` has the protocol."""
