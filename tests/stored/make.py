"""Keep one of everything that users store, as today's code writes it: python tests/stored/make.py format-N

Run it once when a format's version rises. The earlier archives stay as they are.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

from plaque_core import histology, ultrasound
from plaque_core.ultrasound import wall
from plaque_core.ultrasound.phantom import PIXEL_MM, write_sample

archive = Path(__file__).resolve().with_name(sys.argv[1])
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    Image.fromarray(histology.draw_artery(240).rgb).save("slide.jpg")
    histology.run("slide.jpg", "histology", histology.DEFAULT.replace(pixel_size=2, patch_size=16, k=2, max_k=3))
    histology.rename("histology", histology.load_model("histology").edit(1, name="Lipid core"))

    cases = write_sample(Path("phantoms"), 6)
    for model in ("svm", "cnn5"):
        ultrasound.train(cases, "trained", ultrasound.TrainSettings(model=model, folds=3, epochs=2))
        shutil.copytree("trained/model", model)

    Image.fromarray(wall.draw_wall(0.8, plaque_mm=2.5).grey).save("scan.jpg", quality=70)
    settings = ultrasound.DEFAULT.replace(pixel_size=PIXEL_MM, suggest=True, features=["glcm"])
    ultrasound.measure("scan.jpg", "measured", settings)
    artery = wall.find_artery(ultrasound.open_scan("scan.jpg"), wall.WallSettings(pixel_size=PIXEL_MM))
    wall.Tracing.of(artery).save(Path("plaque-outlines/a/scan.jpg.wall.json"))
    shutil.copy("measured/outlines/scan.json", "plaque-outlines/a/scan.jpg.json")
    wall.measure_walls("scan.jpg", "walls", wall.WallRunSettings(pixel_size=PIXEL_MM, reader="a"))
    for model in ("svm", "cnn5"):
        ultrasound.predict(model, "measured/outlines/cases.csv", "predicted")
        shutil.copy("predicted/predictions.csv", f"{model}.csv")

    for spare in ("phantoms", "trained", "predicted", *Path().glob("*/.plaque/work")):
        shutil.rmtree(spare)
    for picture in (*Path().glob("*/report.html"), *Path().rglob("figure.jpg")):
        picture.unlink()
    shutil.make_archive(str(archive), "xztar", owner="root", group="root")
