"""What was promised to each workload, how a promise ends, and when the workload may try again."""
