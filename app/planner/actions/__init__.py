"""What the planner does for waiting workloads. Each action tries its idea on a draft, and commits a plan."""
