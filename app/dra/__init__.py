"""Dynamic Resource Allocation: its objects, its selectors, and the allocator."""
