"""These tests need PyTorch and take a while, so they are collected only when AOTC_FULL_TESTS=1."""

import os

collect_ignore_glob = [] if os.environ.get("AOTC_FULL_TESTS") == "1" else ["test_*.py"]
