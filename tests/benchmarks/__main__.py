"""All the benchmarks: `uv run python tests/benchmarks`. They are no part of CI."""

import argparse

from at_once import compare_at_once
from bench import workshop
from interfaces import compare_interfaces
from peers import PEERS, compare_peers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=["peers", "at-once", "interfaces"])
parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--limit", type=int, default=60, help="seconds before a peer is given up")
options = parser.parse_args()

with workshop() as folder:
    if options.only in (None, "peers"):
        compare_peers(folder, options.peers, options.runs, options.limit)
        print()
    if options.only in (None, "at-once"):
        compare_at_once(folder / "at-once", options.runs)
        print()
    if options.only in (None, "interfaces"):
        compare_interfaces(folder, options.runs)
