"""Tables with categorical columns, as pandas frames: public ones, and a synthetic one."""

from functools import cache

import numpy as np
import pandas as pd

from bench.datasets import data_folder

ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)


def load_table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The frame and its 0/1 labels, for `titanic`, `bank`, `adult` or `synthetic`."""
    if name == "synthetic":
        return _synthetic()
    folder = data_folder() / "tables"
    if name == "titanic":
        frame = pd.read_csv(folder / "titanic.csv").dropna(subset="Age")
        y = frame.pop("Survived")
        frame = frame.drop(columns=["PassengerId", "Name"])
    elif name == "bank":
        frame = pd.read_csv(folder / "bank.csv", sep=";")
        y = frame.pop("y") == "yes"
    else:
        frame = pd.read_csv(folder / "adult-train.csv", names=ADULT.split(), skipinitialspace=True)
        y = frame.pop("income") == ">50K"
    return frame, y.to_numpy(int)


@cache
def load_news() -> tuple[list[str], list[str], np.ndarray]:
    """The posts of 20 Newsgroups, their groups, and which of them are for testing."""
    frame = pd.read_parquet(data_folder() / "raw" / "20news.parquet")
    return frame["text"].tolist(), frame["label"].tolist(), frame["is_test"].to_numpy()


def _synthetic(rows: int = 30_000) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    columns, scores = {}, rng.logistic(size=rows)
    for k, levels in enumerate([2, 5, 6, 7, 9, 15, 16, 40]):
        codes = (levels * rng.random(rows) ** 2).astype(int)
        columns[f"category{k}"] = np.array([f"level {code}" for code in range(levels)])[codes]
        scores += rng.normal(0, 0.5, levels)[codes]
    for k in range(6):
        values = rng.normal(size=rows)
        columns[f"number{k}"], scores = (values + 3) * 4.0**k, scores + values / 2
    return pd.DataFrame(columns), (scores > 1).astype(int)
