"""Who starts where, and who gives way. Everything outside reaches it through `scheduler.Scheduler`."""
