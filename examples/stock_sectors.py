"""An adaptive tree finds the sectors of a stock market from one bit for each stock and day.

python examples/stock_sectors.py [FOLDER]

The folder holds close.csv (date, then a column for each ticker) and sectors.csv (ticker, name,
sector). Without it the market is simulated. The tree is drawn in sectors.png.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tngraph as tg
from tngraph.algorithms import AdaptiveTree


def sector_changes(tree, labels):
    """The fewest bonds at which the label must change, by Fitch's rule."""

    def combine(node, parts, up):
        votes = sum(part[0] for part in parts)
        return (votes == votes.max()) * 1, sum(part[1] for part in parts) + len(parts) - votes.max()

    return tg.fold(
        tree, lambda site: (np.eye(max(labels) + 1, dtype=int)[labels[site]], 0), combine
    )[1]


random = np.random.default_rng(0)
if sys.argv[1:]:
    returns = np.log(pd.read_csv(Path(sys.argv[1], "close.csv"), index_col=0)).diff().dropna()
    sectors = pd.read_csv(Path(sys.argv[1], "sectors.csv"), index_col=0).iloc[:, -1][
        returns.columns
    ]
else:
    sectors = pd.Series(random.permutation(48) % 6, [f"stock {n}" for n in range(48)])
    moves = random.normal(size=(1500, 6))[:, sectors] + random.normal(size=(1500, 48))
    returns = pd.DataFrame(moves, columns=sectors.index)

model = AdaptiveTree().fit(returns.gt(returns.mean(axis=1), axis=0))
labels = pd.factorize(sectors)[0]
changes = sector_changes(model.tree_, labels)
shuffled = np.mean([sector_changes(model.tree_, random.permutation(labels)) for _ in range(20)])
print(f"sector changes along the tree: {changes}; ideal {labels.max()}; shuffled {shuffled:.0f}")
assert changes < shuffled / 3
model.draw(sectors.to_dict()).savefig("sectors.png")
