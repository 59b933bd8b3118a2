"""The bundle: its contents, schema, writer and reader."""
