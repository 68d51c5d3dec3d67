"""NTK, Laplace and ExpPower(0.5) as kernels of a support vector machine, on three small data sets.

Features are standardised and rows scaled to the unit sphere. An inner cross-validation tunes each
kernel and C, and an outer one scores the tuned model.

python docs/examples/compare_kernels.py [digits] [wine] [breast_cancer]
"""

import sys

from sklearn import datasets
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC

from fastntk.sklearn import NTK, ExpPower, Laplace

DATA_SETS = ["digits", "wine", "breast_cancer"]
SIGMAS = [0.25, 0.5, 1, 2, 4, 8]
CANDIDATES = {
    "NTK": [NTK(depth, beta) for depth in (1, 3, 8) for beta in (0, 1)],
    "Laplace": [Laplace(sigma) for sigma in SIGMAS],
    "ExpPower(0.5)": [ExpPower(0.5, sigma) for sigma in SIGMAS],
}


def accuracy(kernels, X, y):
    """Return the percentage of right answers with the best of these kernels, and its spread."""
    model = make_pipeline(StandardScaler(), Normalizer(), SVC())
    inner = StratifiedKFold(3, shuffle=True, random_state=0)
    outer = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(model, {"svc__kernel": kernels, "svc__C": [1, 10, 100]}, cv=inner)
    scores = 100 * cross_val_score(search, X, y, cv=outer)
    return f"{scores.mean():.1f} ± {scores.std():.1f}"


def main(names):
    print("| Data |", " | ".join(CANDIDATES), "|")
    print("|---|---|---|---|")
    for name in names:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        cells = [accuracy(kernels, X, y) for kernels in CANDIDATES.values()]
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or DATA_SETS)
