"""The checks of `berth doctor` that look at the installation. The others are Berth's own findings."""
