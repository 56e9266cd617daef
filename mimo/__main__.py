"""`python -m mimo` is the `mimo` command."""

from mimo.cli.main import main

if __name__ == "__main__":
    main()
