"""Runs the `lyman` command as `python -m PACKAGE.lyman.cli`."""

from . import main

if __name__ == "__main__":
    main()
