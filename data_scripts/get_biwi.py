"""Download, check and prepare BIWI. Takes the options of `hptools data`."""

import sys

from hptools.cli import main

if __name__ == "__main__":
    sys.exit(main(["data", "biwi", *sys.argv[1:]]))
