"""Stand-ins for the JobSet and LeaderWorkerSet operators, checked against what the real ones made."""
