"""The mix of two iris species that comes nearest to a third, with shares that sum to one."""

import numpy as np
from sklearn.datasets import load_iris

import steepest

X, species = load_iris(return_X_y=True)
setosa, versicolor, virginica = (X[species == k].mean(axis=0) for k in range(3))


def distance(share):
    return np.sum((share["setosa"] * setosa + share["virginica"] * virginica - versicolor) ** 2)


result = steepest.minimize(
    distance, {"setosa": 1, "virginica": 1}, bounds=(0, 1), constraints="setosa + virginica = 1"
)
print(result.summary("squares", points=4))
