"""Check and prepare your own folder or archive with a poses.csv. Takes the options of `hptools data`."""

import sys

from hptools.cli import main

if __name__ == "__main__":
    sys.exit(main(["data", *sys.argv[1:]]))
