"""What the kernels share: C headers, and how they are built."""
