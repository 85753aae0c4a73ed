"""Gangs, queues and preemption: who gets room next, expressed as holds."""
