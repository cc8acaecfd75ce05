"""The decision regions of two Gaussians, by the features' dimension, beside LDA and Bayes' rule."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tngraph.algorithms import Classifier, features

classes = [
    multivariate_normal([0.4, 0.4], [[0.02, 0.01], [0.01, 0.02]], seed=0),
    multivariate_normal([0.6, 0.7], [[0.02, -0.01], [-0.01, 0.02]], seed=1),
]
(X, y), (fresh, truth) = (
    (np.concatenate([own.rvs(count) for own in classes]), np.arange(2).repeat(count))
    for count in (500, 20_000)
)
rules = {
    "Bayes' rule": lambda rows: classes[1].pdf(rows) > classes[0].pdf(rows),
    "LDA": LinearDiscriminantAnalysis().fit(X, y).predict,
    **{
        f"dimension {size}": Classifier(features=features.Cosine(size)).fit(X, y).predict
        for size in (2, 3, 5, 9)
    },
}
accuracy = {name: np.mean(rule(fresh) == truth) for name, rule in rules.items()}
grid = np.indices((150, 150))[::-1] / 149
figure, panels = plt.subplots(2, 3, figsize=(9, 6), layout="constrained")
for axes, (name, rule) in zip(panels.flat, rules.items(), strict=True):
    regions = rule(grid.reshape(2, -1).T).reshape(150, 150)
    axes.imshow(regions, "coolwarm", origin="lower", extent=(0, 1, 0, 1), alpha=0.3)
    axes.scatter(*X.T, 2, y, cmap="coolwarm")
    axes.set(title=f"{name}: {accuracy[name]:.1%}", xlim=(0, 1), ylim=(0, 1))
    print(axes.get_title())
figure.savefig("two_gaussians.png", dpi=90)
assert accuracy["dimension 5"] > accuracy["Bayes' rule"] - 0.01
