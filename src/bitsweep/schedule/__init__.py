"""Getting jobs to probes: the inventory, placement, supervision and retries."""
