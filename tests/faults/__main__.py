"""python -m tests.faults: runs the trial on each database, prints its figures, and exits with 1 on any finding."""

import argparse
import asyncio
import gc
import shutil
import sys
import tempfile
from pathlib import Path

from tests.faults import breaks, trial
from tests.faults.plan import Plan
from tests.support import postgres

EXAMPLES = 20


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description="Kills Beckon under traffic.")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="default: both")
    parser.add_argument("--comments", type=int, default=Plan.comments)
    parser.add_argument("--kills", type=int, default=Plan.kills)
    parser.add_argument("--seed", type=int, default=Plan.seed)
    parser.add_argument("--no-catch-up", action="store_true", help="no catch-up, and Slack drops no comment")
    parser.add_argument("--ack-first", action="store_true", help="the same, but acks before storing: this must fail")
    parser.add_argument("--default-timers", action="store_true", help="countdown, lease, catch-up and fallback")
    parser.add_argument(
        "--broken", nargs="*", choices=breaks.BREAKS, metavar="BREAK", help="these breaks, or all: this must fail"
    )
    parser.add_argument("--keep", action="store_true", help="keep the logs even if nothing is found")
    options = parser.parse_args()
    names = [options.database] if options.database else ["sqlite", "postgresql"]
    if options.comments < 1 or options.kills < 0:
        parser.error("--comments must be at least 1, and --kills at least 0")
    if "postgresql" in names and not postgres.programs():
        parser.error("PostgreSQL is not installed. Install it, or pass --database sqlite")
    gc.set_threshold(100_000)  # a long trial keeps millions of objects, and Slack must not pause to search them
    failures = [name for name in names if not passes(name, options)]
    sys.exit(f"Failed on {' and '.join(failures)}" if failures else 0)


def passes(database, options):
    catch_up = not (options.no_catch_up or options.ack_first)
    broken = [breaks.ACK_FIRST] * options.ack_first
    broken += breaks.OF_STORIES if options.broken == [] else options.broken or []
    plan = Plan(
        database, options.comments, options.kills, options.seed, catch_up, options.default_timers, tuple(broken)
    )
    folder = Path(tempfile.mkdtemp(prefix="beckon-faults-"))
    print(f"{database}, seed {plan.seed}; logs in {folder}", flush=True)
    outcome = asyncio.run(trial.run(plan, folder))
    for name, figure in outcome.figures.items():
        print(f"  {figure:>6,}  {name}")
    print()
    for kind, found in outcome.findings.items():
        print(f"  {len(found):>6,}  {kind}", *found[:EXAMPLES], sep="\n            ", flush=True)
    if not (outcome.faults or options.keep):
        shutil.rmtree(folder)
    return not outcome.faults


main()
