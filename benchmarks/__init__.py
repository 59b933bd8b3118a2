"""aotc beside other engines, on real models: `python -m benchmarks --help`."""
