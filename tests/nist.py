"""NIST's Statistical Reference Datasets for linear regression."""

import re

import numpy as np

NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NAMES += [f"Wampler{number}" for number in range(1, 6)]


def read(data_folder, name):
    """X, y, whether there is an intercept, and the certified (estimate, error), intercept last."""
    lines = (data_folder / "reference" / "nist" / f"{name}.dat").read_text().splitlines()
    rows = [line.split() for line in lines[:60] if re.match(r"\s*B\d+\s", line)]
    certified = np.array([row[1:] for row in rows], dtype=float)
    table, intercept = np.loadtxt(lines[60:]), rows[0][0] == "B0"
    X = table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(rows) - intercept + 1)
    return X, table[:, 0], intercept, np.roll(certified, -intercept, axis=0)
