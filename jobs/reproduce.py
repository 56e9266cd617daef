"""Run `mimo reproduce` on the cluster that this script was submitted to.

ray submit cluster.yaml jobs/reproduce.py -- --full
ray job submit -- python jobs/reproduce.py
"""

import os
import sys

from mimo.cli.main import main

if __name__ == "__main__":
    os.environ.setdefault("RAY_ADDRESS", "auto")  # `ray job submit` sets it, `ray submit` does not.
    main(["reproduce", *sys.argv[1:]])
