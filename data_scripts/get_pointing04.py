"""Download, check and prepare Pointing'04. Takes the options of `hptools data`."""

import sys

from hptools.cli import main

if __name__ == "__main__":
    sys.exit(main(["data", "pointing04", *sys.argv[1:]]))
