"""The `plaque` command."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # Loading the numerics makes a million objects that live to the end. Searching them for cycles on the way in, and
    # taking them apart at exit, would take a quarter of a short run.
    gc.set_threshold(200_000, 20, 100)
    outcome: list[int] = []
    atexit.register(_leave, outcome)  # the first to be registered runs last
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from plaque_core.cli.app import run

        outcome.append(run(sys.argv[1:]))
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        _leave([130])  # without waiting for the blocks that are still being decoded
    sys.exit(*outcome)


def _leave(outcome: list[int]) -> None:
    """End the process at once, unless it has crashed and so has no status."""
    if outcome:
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        os._exit(*outcome)
