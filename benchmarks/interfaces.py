"""Every feature through the API, the command and its widget, on small, usual and tenfold inputs. Needs a display.

Each figure is one new process. The API is timed from its call, a command as a whole, and a widget from the click until
its result is on screen.
"""

import shutil
import sys
import time
from pathlib import Path

from timing import Bench, process

STUDIES = {
    "slide": ["check", "features", "run", "apply", "sweep", "validate", "name"],
    "cohort": ["check", "run", "apply", "validate", "name"],
    "scan": ["measure", "wall"],
    "scans": ["sort", "measure", "wall", "agreement", "join", "train", "predict", "compare"],
}
SIZES, INTERFACES = ["small", "usual", "large"], ["api", "command", "widget"]
RIVALS = ["svm", "resnet18"]


def command(feature, cases, runs):
    """The words after `plaque`. Earlier features have left their results in `runs`, each under its name."""
    out, models = ["--out", runs / feature], ["--models", *RIVALS, "--augment", 1]
    return {
        "check": ["histology", "check", cases, *out],
        "features": ["histology", "features", cases, *out],
        "run": ["histology", "run", cases, *out],
        "apply": ["histology", "apply", runs / "run", cases, *out],
        "sweep": ["histology", "sweep", cases, *out],
        "validate": ["histology", "validate", runs / "run", "--annotations", cases.parent],
        "name": ["histology", "name", runs / "run", 1, f"named at {time.time()}"],
        "sort": ["ultrasound", "sort", cases.parent, *out],
        "measure": ["ultrasound", "measure", cases, *out],
        "wall": ["ultrasound", "wall", cases, *out],
        "agreement": ["ultrasound", "agreement", runs / "measure", runs / "second", *out],
        "join": ["join", slides_of(runs), runs / "measure", *out],
        "train": ["ultrasound", "train", cases, *out],
        "predict": ["ultrasound", "predict", runs / "train/model", cases, *out],
        "compare": ["ultrasound", "compare", cases, *out, *models],
    }[feature]


def api(feature, cases, runs):
    from plaque_core import histology, ultrasound
    from plaque_core.ultrasound import wall

    def join():
        from plaque_core.joining import join

        join(slides_of(runs), [runs / "measure"], out)

    out, run = runs / feature, runs / "run"
    return {
        "check": lambda: histology.check(cases, out),
        "features": lambda: histology.features(cases, out),
        "run": lambda: histology.run(cases, out),
        "apply": lambda: histology.apply(run, cases, out),
        "sweep": lambda: histology.sweep(cases, out),
        "validate": lambda: histology.validate(run, cases.parent),
        "name": lambda: histology.rename(run, histology.load_model(run).edit(1, name=f"named at {time.time()}")),
        "sort": lambda: ultrasound.sort(cases.parent, out),
        "measure": lambda: ultrasound.measure(cases, out),
        "wall": lambda: wall.measure_walls(cases, out),
        "agreement": lambda: ultrasound.agreement(runs / "measure", runs / "second", out),
        "join": join,
        "train": lambda: ultrasound.train(cases, out),
        "predict": lambda: ultrasound.predict(runs / "train/model", cases, out),
        "compare": lambda: ultrasound.compare(cases, out, ultrasound.CompareSettings(models=RIVALS, augment=[1])),
    }[feature]


def widget(feature, cases, runs):
    from clicking import Window

    window, out = Window(), runs / feature
    if feature in ("features", "sweep", "validate", "name"):
        window.view(runs / "run" if feature in ("validate", "name") else cases.with_name("s0.ome.tif"))
    if feature == "measure":
        return window.ready("Ultrasound worklist", lambda w: (w.open(cases), w.run()), folder=out)
    if feature == "predict":
        window.ready("Ultrasound classifier", lambda w: w.add_model(runs / "train/model"))()
        return window.ready("Ultrasound classifier", "run", "batch", table=cases, folder=out)
    if feature == "name":
        window.ready("Name clusters", lambda w: w.edit(1, name=f"named at {time.time()}"))()
    if feature == "compare":
        window.ready("Ultrasound training", lambda w: w.rivals.show_values({"models": RIVALS, "augment": [1]}))()
    name, action, fields = {
        "check": ("Batch", lambda w: w.check_button.click(), {"slides": cases, "folder": runs}),
        "features": ("2 Texture", "run", {}),
        "run": ("Batch", "run", {"slides": cases, "folder": out}),
        "apply": ("Batch", "run", {"slides": cases, "folder": out, "model": runs / "run/model.json"}),
        "sweep": ("3 Clusters", "sweep", {}),
        "validate": ("Name clusters", lambda w: w.validate(cases.parent), {}),
        "name": ("Name clusters", "store", {}),
        "sort": ("Ultrasound sorting", "run", {"export": cases.parent, "folder": out}),
        "wall": ("Ultrasound wall", "run_batch", {"cases": cases, "folder": out}),
        "agreement": ("Ultrasound agreement", "run", {"a": runs / "measure", "b": runs / "second", "folder": out}),
        "join": ("Join modalities", "run", {"histology": slides_of(runs), "measures": runs / "measure", "folder": out}),
        "train": ("Ultrasound training", "run", {"cases": cases, "folder": out}),
        "compare": ("Ultrasound training", "compare", {"cases": cases, "folder": out}),
    }[feature]
    return window.ready(name, action, **fields)


def slides_of(runs):
    return runs.with_name(runs.name.replace("scans", "cohort")) / "run"


def once(feature, interface, cases, runs):
    shutil.rmtree(runs / ("run/validation" if feature == "validate" else feature), ignore_errors=True)
    if feature == "agreement":
        shutil.copytree(runs / "measure", runs / "second", dirs_exist_ok=True)
    if interface == "command":
        return process("-m", "plaque_core", *command(feature, cases, runs))
    timing = process(__file__, "child", feature, interface, cases, runs)
    return timing._replace(seconds=float((runs / "seconds").read_text()))


def child(feature, interface, cases, runs):
    work = {"api": api, "widget": widget}[interface](feature, Path(cases), Path(runs))
    start = time.perf_counter()
    work()
    Path(runs).mkdir(parents=True, exist_ok=True)
    Path(runs, "seconds").write_text(str(time.perf_counter() - start))


def main():
    features = list(dict.fromkeys(feature for each in STUDIES.values() for feature in each))
    bench = Bench(__doc__, list(STUDIES), sizes=SIZES, interfaces=INTERFACES, features=features)
    for size in bench.options.sizes:
        for kind in bench.parts:
            name = f"{kind}-{size}"
            process(Path(__file__).with_name("studies.py"), name, bench.scratch, bench.tools.parent / "data")
            cases, runs = bench.scratch / "studies" / name / "cases.csv", bench.scratch / "runs" / name
            for feature in (feature for feature in STUDIES[kind] if feature in bench.options.features):
                figures = (f"{each} {once(feature, each, cases, runs)}" for each in bench.options.interfaces)
                print(f"{name}, {feature}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main()
