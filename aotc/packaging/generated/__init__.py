"""What flatc makes of bundle.fbs. Run `python -m aotc.packaging.generate` to renew it."""
