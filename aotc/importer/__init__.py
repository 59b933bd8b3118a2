"""Front ends: each reads a model format into the graph and host dialects."""
