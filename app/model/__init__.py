"""Small frozen records parsed from API objects."""
