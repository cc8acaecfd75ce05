"""From a raw CSV file to an imputed table, synthetic rows, anomaly scores and the tree's picture.

python examples/table.py [FILE]

Without a file it makes one up. It writes imputed.csv, synthetic.csv and table.png.
"""

import sys

import numpy as np
import pandas as pd

from tngraph.algorithms import AdaptiveTree


def write_orders(path, count=800):
    """A shop's orders, with holes, and with a wrong price in the first row."""
    random = np.random.default_rng(0)
    product = random.choice(["pen", "lamp", "desk"], count, p=[0.5, 0.3, 0.2])
    usual_price = pd.Series(product).map({"pen": 2, "lamp": 30, "desk": 250})
    days = random.integers(365, size=count)
    orders = pd.DataFrame(
        {
            "date": (pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")).date,
            "product": product,
            "price": (usual_price * random.lognormal(0, 0.2, count)).round(2),
            "delivered": (product == "desk") | (random.random(count) < 0.2),
            "discount": np.where(days > 320, random.integers(5, 50, count), 0),
        }
    )
    orders = orders.mask(random.random(orders.shape) < 0.1)
    orders.loc[0, ["product", "price", "delivered"]] = "desk", 0.25, False
    orders.to_csv(path, index=False)
    return path


table = pd.read_csv(sys.argv[1] if sys.argv[1:] else write_orders("orders.csv"))
model = AdaptiveTree().fit(table)

imputed = model.impute(table)
imputed.to_csv("imputed.csv", index=False)
print(
    f"{table.isna().sum().sum():,} gaps filled:", imputed[table.isna().any(axis=1)].head(), sep="\n"
)

synthetic = model.sample(len(table), random_state=0)
synthetic.to_csv("synthetic.csv", index=False)
print("Synthetic rows:", synthetic.head(), sep="\n")

# Rows with gaps have fewer values to be surprised by, so fill them with ordinary ones first.
surprise = -model.score_samples(model.impute(table, draw=True, random_state=0))
print("The oddest rows:", table.assign(surprise=surprise).nlargest(5, "surprise"), sep="\n")

model.draw().savefig("table.png")
