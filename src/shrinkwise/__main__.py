"""`python -m shrinkwise`."""

from shrinkwise.cli import main

if __name__ == "__main__":
    main()
