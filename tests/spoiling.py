"""Spoil files at random, and run code in a process of its own."""

import json
import os
import re
import subprocess
import sys
import tomllib
from copy import deepcopy
from random import Random

import tomli_w

from plaque_core.errors import PlaqueError

ODD = [None, True, 0, -1, 3, 10**30, 1e308, -0.5, float("nan"), "", "x", "../..", "\0", "\ud800", [], [[]], [1, 2], {}]
WORDS = [b"", b"0", b"-1", b"1e999", b"nan", b"9" * 30, b"~nobody-here", b"\0", b"\xff", b'"', b",", b"\n", b"x" * 300]


def with_spoilt_bytes(content, rng):
    """Cut it short, or change one word or one byte."""
    kind, at = rng.random(), rng.randrange(len(content))
    if kind < 0.1:
        return content[:at]
    if kind < 0.4:
        return content[:at] + rng.randbytes(1) + content[at + 1 :]
    word = rng.choice(list(re.finditer(rb"[\w.-]+", content)))
    return content[: word.start()] + rng.choice(WORDS) + content[word.end() :]


def with_spoilt_value(tree, rng, values=ODD):
    """Drop or replace one value, at any depth."""
    root = node = deepcopy(tree)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(values)
    return root


def fuzz(path, use, times):
    """Some spoilt copies must be refused, which shows that `use` reads the file."""
    sound, rng, refused = path.read_bytes(), Random(path.name), 0
    use()
    for _ in range(times):
        if path.suffix.endswith("json") and rng.random() < 0.8:
            path.write_text(json.dumps(with_spoilt_value(json.loads(sound), rng)))
        elif path.suffix == ".toml" and rng.random() < 0.7:
            values = with_spoilt_value(tomllib.loads(sound.decode()), rng, ODD[1:])
            path.write_text(tomli_w.dumps(values), "utf-8", "replace")
        else:
            path.write_bytes(with_spoilt_bytes(sound, rng))
        try:
            use()
        except PlaqueError:
            refused += 1
    path.write_bytes(sound)
    assert refused


def python(code, folder, **environment):
    """The modes of files bind it, even as root."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    command = [sys.executable, "-c", f"import os; os.chdir({str(folder)!r})\n{code}"]
    if sys.platform == "linux" and os.geteuid() == 0:
        command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *command]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout
