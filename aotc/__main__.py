"""`python -m aotc` is the `aotc` command."""

from aotc.cli.main import main

if __name__ == "__main__":
    main()
