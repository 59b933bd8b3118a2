"""The start of the `aotc` command, and of `python -m aotc`."""

from aotc.cli import interrupts


def main() -> None:
    with interrupts.fatal():  # Loading NumPy takes long enough for a user to think again.
        from aotc.cli.main import main as run_command
    run_command()


if __name__ == "__main__":
    main()
