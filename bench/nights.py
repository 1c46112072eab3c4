"""Play nights with faults over four loopback venues and a folder: python bench/nights.py [NIGHTS] [SEED]"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from played_nights import play

if __name__ == "__main__":
    nights, seed = map(int, [*sys.argv[1:], *["30", "1"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as folder:
        print(dict(play(Path(folder), nights, seed, print)))
