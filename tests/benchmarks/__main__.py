"""`make bench`: the figures of docs/performance.md."""

import tempfile
from pathlib import Path

from tests.benchmarks import collect, formats, indicators, install, live, replay

with tempfile.TemporaryDirectory() as scratch:
    replay.main(["--keep", scratch])
    print()
    formats.main(["--only", "captures", "--capture", str(replay.make_load("mixed", 2_000_000, 1, Path(scratch)))])
    print()
    formats.main(["--only", "logs"])
    print()
    indicators.main(
        [str(replay.make_load("mixed", 5_000_000 if replay.TOOLS.exists() else 1_000_000, 1, Path(scratch)))]
    )
    print()
    live.main()
    print()
    collect.main()
    print()
    install.main()
