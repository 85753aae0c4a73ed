"""DRA's objects, turned into the ledger's facts: a stock on each offer, and devices on each task."""
