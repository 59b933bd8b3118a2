"""The intermediate representation: the dialects, their builders and their meaning."""
