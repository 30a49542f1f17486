"""C headers that several kernels share."""
