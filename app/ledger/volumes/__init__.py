"""Where the volumes of waiting pods let them run."""
