"""Keep an estimator of each kind, with what it says of some cases: python tests/stored/make_estimators.py N

Run it once when the version in plaque_core/learning/archives.py rises. The earlier archives stay as they are.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import get_args

import numpy as np

from plaque_core.learning.estimators import Kind, fit_estimator

archive, random = Path(__file__).resolve().with_name(f"estimators-{sys.argv[1]}"), np.random.default_rng(0)
classes, groups = np.arange(30) % 3, np.arange(30)
features, cases = random.normal(size=(2, 30, 6)) + np.eye(3, 6)[classes]
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    np.save("cases.npy", cases)
    for kind in get_args(Kind):
        estimator = fit_estimator(kind, features, classes, groups, balanced=True, seed=0, select=4, pca=True)
        estimator.save(Path(f"{kind}.npz"))
        np.save(f"{kind}.npy", np.exp(estimator.log_probabilities(cases)))
    shutil.make_archive(str(archive), "xztar", owner="root", group="root")
