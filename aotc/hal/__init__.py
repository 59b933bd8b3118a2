"""Devices at compile time: what they accept, their buffers and the plan of their memory."""
