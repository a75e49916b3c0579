"""Say how to get 300W-LP; check and prepare it once it is there. Takes the options of `hptools data`."""

import sys

from hptools.cli import main

if __name__ == "__main__":
    sys.exit(main(["data", "300w-lp", *sys.argv[1:]]))
