"""Models that keep tensors from one call to the next."""
