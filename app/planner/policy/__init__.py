"""Who goes first, who may be evicted for whom, and at what harm. It reads the view, and changes nothing."""
