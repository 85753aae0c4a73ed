"""The ledger and the policy's reasons, put for people. Nothing here changes anything."""
