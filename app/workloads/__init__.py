"""The kinds of jobs: which pods each makes, which of them start together, and which come only later."""
