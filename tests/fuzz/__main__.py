"""Fuzzes the readers of every watched kind for longer than the tests do."""

import argparse
import contextlib
import sys
import tempfile
import traceback
from pathlib import Path

from app.model.decoding import decode_whole
from tests.fuzz.play import play
from tests.fuzz.server import real_server


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1000, help="how many")
    parser.add_argument(
        "--api-server", action="store_true", help="pass every object through a real one first"
    )
    flags, failures = parser.parse_args(), {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(real_server(folder)) if flags.api_server else None
        for seed in range(flags.first, flags.first + flags.seeds):
            try:
                play(seed, server.admit if server else decode_whole)
            except Exception as error:
                last = traceback.extract_tb(error.__traceback__)[-1]
                seeds = failures.setdefault(f"{last.filename}:{last.lineno}", [])
                seeds.append(seed)
                if len(seeds) == 1:
                    print(
                        f"Seed {seed}: {''.join(traceback.format_exception(error, limit=-5))[-2500:]}",
                        flush=True,
                    )
    for kind, asked in sorted(server.asked.items()) if server else ():
        print(f"{server.accepted[kind]} of {asked} accepted: {kind}. {server.refusals.get(kind, '')[:400]}")
    for place, seeds in failures.items():
        print(f"{len(seeds)} fail at {place}, such as {seeds[:5]}")
    print(f"{sum(map(len, failures.values()))} of {flags.seeds} seeds fail")
    return bool(failures)


sys.exit(main())
