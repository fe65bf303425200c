"""Numba kernels: arrays in, arrays and status codes out."""
