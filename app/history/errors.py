class StoreError(Exception):
    """The store cannot be used now. The words hold no password, and no other error is chained to it."""


class BadRow(StoreError):
    """It works, but will never take what it was given."""
