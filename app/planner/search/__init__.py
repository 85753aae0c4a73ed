"""Where a workload's pods would go, and who would have to leave. It works on drafts, and commits nothing."""
