"""The record of who ran what, and why it ended. It reads no clock, and nothing that decides waits for it."""
