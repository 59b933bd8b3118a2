"""Turns the device program into native kernels."""
