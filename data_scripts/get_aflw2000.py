"""Download, check and prepare AFLW2000. Takes the options of `hptools data`."""

import sys

from hptools.cli import main

if __name__ == "__main__":
    sys.exit(main(["data", "aflw2000", *sys.argv[1:]]))
