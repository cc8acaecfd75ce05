"""Raw tables, as `read_csv` gives them, against gradient boosting and a linear model."""

from pathlib import Path

import pandas as pd

NAMES = "adult", "titanic", "penguins", "abalone", "california", "mammography", "phoneme"
REGRESSIONS = "abalone", "california"
_ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)
_ABALONE = "sex length diameter height whole shucked viscera shell rings"
_TARGETS = {"titanic": "survived", "penguins": "species", "california": "median_house_value"}


def whole(data, name):
    """A table with its target among its columns, or None if the folder `data` lacks it."""
    folder = Path(data, "tables")
    if not folder.is_dir():
        return None
    if name == "adult":
        options = {"names": _ADULT.split(), "na_values": "?", "skipinitialspace": True}
        parts = [pd.read_csv(folder / f"adult-{p}.csv.gz", **options) for p in ("train", "test")]
        table = pd.concat(parts, ignore_index=True)
        return table.assign(income=table["income"].str.rstrip("."))
    path = folder / f"{name}.csv"
    if name in _TARGETS:
        return pd.read_csv(path).drop(columns="alive", errors="ignore")
    if name == "abalone":
        return pd.read_csv(path, names=_ABALONE.split())
    return pd.read_csv(path, header=None).add_prefix("x")


def load(data, name):
    """The columns and the target, or None."""
    if (table := whole(data, name)) is None:
        return None
    target = _TARGETS.get(name, table.columns[-1])
    return table.drop(columns=target), table[target]
