"""Numba's set-up, SIMD lanes and small-matrix algebra."""
