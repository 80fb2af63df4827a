"""Folders that are read-only or closed, odd file names, and terminals that are not the developer's."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest
from planted import table, two_textures, write
from scanning import RAMP, box, picture
from spoiling import python

import plaque_core
from plaque_core import histology, ultrasound
from plaque_core.cli.app import run
from plaque_core.errors import PlaqueError

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file modes and names")
PLAQUE = """
import sys
from plaque_core.cli.app import run
sys.stderr = sys.stdout
def plaque(line):
    print("exit", run(line.split()))
"""


@pytest.fixture
def archive(tmp_path):
    """Read-only, with a slide and a scan in the folder open, and again in one that nobody may enter."""
    folder = tmp_path / "archive"
    write(folder / "slides/open/a.tif", two_textures(2))
    picture(folder / "scans/open/a.png", RAMP)
    picture(folder / "roi.png", box(RAMP, 10, 20, 30, 50))
    (folder / "slides.csv").write_text("slide\nslides/open/a.tif\nslides/shut/a.tif")
    (folder / "scans.csv").write_text("image,label\nscans/open/a.png,x\nscans/shut/a.png,y")
    for kind in ("slides", "scans"):
        shutil.copytree(folder / kind / "open", folder / kind / "shut")
    folders = [folder, *(path for path in folder.rglob("*") if path.is_dir())]
    for path in folders:
        path.chmod(0 if path.name == "shut" else 0o555)
    yield folder
    for path in folders:
        path.chmod(0o755)


@linux
def test_read_only_inputs_are_analysed_and_a_closed_folder_stops_no_other(archive, tmp_path):
    measure = "ultrasound measure --features glds --roi archive/roi.png"
    lines = [f"histology features archive/slides{end}" for end in ("", ".csv")]
    lines += [f"{measure} archive/scans{end}" for end in ("", ".csv")]
    lines += ["ultrasound wall archive/scans.csv"]
    lines = [f"{line} --out {number}" for number, line in enumerate(lines)]

    said = python(PLAQUE + "\n".join(f"plaque({line!r})" for line in lines), tmp_path)

    assert said.count("exit 1") == 5
    for number in range(5):
        status = table(tmp_path / f"{number}/status.csv")
        assert status.status.tolist() == ["ok" if number < 4 else "no_artery", "unreadable"]
        assert "cannot be read: Permission denied" in status.message[1]


@linux
def test_every_command_refuses_a_read_only_output_or_a_closed_run_in_a_sentence(archive, tmp_path):
    slide, scan, shut = "archive/slides/open", "archive/scans/open", "archive/scans/shut/run"
    unwritable = [
        *(f"histology {name} {slide} --out archive/out" for name in ("features", "run", "sweep")),
        *(f"ultrasound {name} {scan} --out archive/out" for name in ("measure", "wall")),
        *(f"ultrasound {name} archive/scans.csv --out archive/out" for name in ("train", "compare")),
        "demo archive/out",
    ]
    closed = [
        *(
            f"{name} {shut} {shut} --out out"
            for name in ("histology apply", "ultrasound predict", "ultrasound agreement", "join")
        ),
        f"histology validate {shut} --annotations {shut}",
        f"histology name {shut} 1 Core",
        f"view {shut}",
    ]

    said = python(PLAQUE + "\n".join(f"plaque({line!r})" for line in unwritable + closed), tmp_path).splitlines()

    assert said[1::2] == ["exit 1"] * len(unwritable + closed)
    assert said[::2][: len(unwritable)] == ["Error: archive/out cannot be written: Permission denied."] * len(
        unwritable
    )
    assert all(line.startswith(f"Error: {shut}") for line in said[::2][len(unwritable) :])


@linux
@pytest.mark.parametrize("analyse", [histology.features, ultrasound.measure])
def test_a_name_that_is_not_utf_8_is_refused_before_any_work(analyse, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    write(tmp_path / f"odd/{name}.tif", two_textures(2))
    write(tmp_path / "plain/a.tif", two_textures(2))

    for inputs, out in (("odd", "out"), ("plain", name)):
        with pytest.raises(PlaqueError, match="caf.*not UTF-8; rename it"):
            analyse(tmp_path / inputs, tmp_path / out)
        assert not (tmp_path / out).exists()


@linux
def test_kernels_run_from_a_read_only_installation_with_a_read_only_home(tmp_path):
    site = tmp_path / "site"
    shutil.copytree(Path(plaque_core.__file__).parent, site / "plaque_core", ignore=lambda *_: ["__pycache__"])
    code = """
import numpy
from plaque_core.histology import morphology
print(morphology.__file__.startswith(os.getcwd()), morphology.grown(numpy.eye(3, dtype=bool)).sum())
"""
    subprocess.run(["chmod", "-R", "a-w", site], check=True)

    said = python(code, site, HOME=str(site), XDG_CACHE_HOME=str(site), NUMBA_CACHE_DIR="")

    assert said.split() == ["True", "9"] and not list(site.rglob("*.nbi"))


@linux
def test_the_viewer_says_that_it_has_no_display(monkeypatch, capfd):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)

    assert run(["view"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "needs a display" in line


def test_a_terminal_that_knows_only_ascii_gets_the_whole_message(tmp_path):
    """As does a log file on Windows, for any letter outside its code page."""
    scan, roi = picture(tmp_path / "a.png", RAMP), picture(tmp_path / "roi.png", box(RAMP, 10, 20, 30, 50))
    arguments = ["ultrasound", "measure", scan, "--roi", roi, "--out", "結 果", "--features", "glds"]
    plain = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}

    said = subprocess.check_output([sys.executable, "-m", "plaque_core", *arguments], cwd=tmp_path, env=plain)

    assert said.splitlines()[-1].startswith(rb"1 of 1 input(s) analysed. Open \u7d50 \u679c")


@pytest.mark.skipif(not any(distributions(name="triton")), reason="this torch comes without Triton")
def test_the_command_ends_in_silence_after_torch_has_loaded():
    """Triton, which torchvision loads, lists what it has leaked if Python shuts down without collecting it."""
    code = "import sys, plaque_core.cli; sys.argv[1:] = ['--version']; import triton; plaque_core.cli.main()"

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "") and done.stdout
