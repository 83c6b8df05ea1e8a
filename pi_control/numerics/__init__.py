"""Compilation and the small dense algebra that the kernels share."""
