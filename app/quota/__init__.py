"""What queues use, what they are due, and what they may not pass."""
