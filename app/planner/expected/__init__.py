"""Members that do not exist yet, because their controller makes them only after others have started."""
