"""How many misplaced references `wl train` finds in n-best lists, and how many sound ones it leaves out.

python -m benchmarks.references data/test
"""

import argparse
import random
from dataclasses import replace

import wl
from wl.training.strangers import strangers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", nargs="+", help="datasets or n-best files, with true references")
    parser.add_argument("--share", type=float, default=0.1, help="of the rows, which pass their references round")
    options = parser.parse_args()
    print(
        "| data | rows | left out as they are | misplaced, and found | sound, and left out with them |\n"
        + "|---" * 5
        + "|"
    )
    for path in options.lists:
        rows = wl.read_rows(path)
        chosen = random.Random(0).sample(rows, round(options.share * len(rows)))
        given = {row.id: other.text for row, other in zip(chosen, chosen[1:] + chosen[:1], strict=True)}
        misplaced = {row.id for row in chosen if given[row.id] != row.text}
        found = {row.id for row in strangers([replace(row, text=given.get(row.id, row.text)) for row in rows]) or []}
        counts = [
            len(rows),
            len(strangers(rows) or []),
            f"{len(found & misplaced)} of {len(misplaced)}",
            len(found - misplaced),
        ]
        print(f"| {path} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
