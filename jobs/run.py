"""Run any `mimo` command on the cluster that this script was submitted to.

ray submit cluster.yaml jobs/run.py -- sttc simulate tarokh-4 --frames 1000000
ray job submit -- python jobs/run.py run jobs/microsim.toml
"""

import os

from mimo.cli.main import main

if __name__ == "__main__":
    os.environ.setdefault("RAY_ADDRESS", "auto")  # `ray job submit` sets it, `ray submit` does not.
    main()
