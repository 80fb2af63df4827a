"""What the benchmarks share: slides to time on, and whole processes timed with their peak memory."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    gigabytes: float
    busy: float = 0
    """Processor seconds of the whole process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB" + f" ({self.busy:.1f} s busy)" * bool(self.busy)


def process(*arguments: object) -> Timing:
    """Time Python on these arguments."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"{child.args} failed")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / 1e6, usage.ru_utime + usage.ru_stime)


class Bench:
    def __init__(self, description: str, parts: list[str], **choices: list[str]) -> None:
        parser = argparse.ArgumentParser(description=description)
        for name, each in {"parts": parts, **choices}.items():
            parser.add_argument(f"--{name}", nargs="+", choices=each, default=each)
        parser.add_argument("--tools", type=Path, default=Path(__file__).resolve().parents[2] / "shared/tools")
        parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "plaque-benchmarks")
        parser.add_argument("--repeats", type=int, default=3)
        self.options = options = parser.parse_args()
        self.parts, self.repeats = options.parts, options.repeats
        self.tools, self.scratch = options.tools, options.scratch
        self.scratch.mkdir(exist_ok=True)
        self.out = self.scratch / "out"

    def slide(self, side: int, codec: str = "jpeg", seed: int = 0) -> Path:
        """Made on first use, and kept in the scratch folder."""
        path = self.scratch / f"{side}-{codec}-{seed}.svs"
        if not path.exists():
            self.tool("make_slide.py", path, "--side", side, "--codec", codec, "--seed", seed)
        return path

    def tool(self, name: str, *arguments: object) -> str:
        return subprocess.check_output([sys.executable, self.tools / name, *map(str, arguments)], text=True)

    def plaque(self, *arguments: object, fresh: bool = True) -> Timing:
        """Time one `plaque histology` process, by default into an empty folder."""
        if fresh:
            shutil.rmtree(self.out, ignore_errors=True)
        return process("-m", "plaque_core", "histology", *arguments, "--out", self.out)

    def median(self, *arguments: object) -> Timing:
        """The median time and the largest peak."""
        timings = sorted(self.plaque(*arguments) for _ in range(self.repeats))
        return Timing(timings[len(timings) // 2].seconds, max(timing.gigabytes for timing in timings))
