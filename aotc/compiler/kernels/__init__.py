"""Generators of kernels: from a scalar body to loops on vectors."""
