"""Functions whose minima form a manifold. Each gives a function for ``jac=True``, and a start."""

import numpy as np


def factors(seed: int = 0, shape: tuple[int, int] = (30, 20), rank: int = 3, noise: float = 0.1):
    """Any invertible mix of the factors does as well."""
    rng = np.random.default_rng(seed)
    target = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    target += noise * rng.standard_normal(shape)

    def both(w):
        U, V = np.split(w.reshape(-1, rank), shape[:1])
        error = U @ V.T - target
        return np.sum(error**2), 2 * np.vstack([error @ V, error.T @ U]).ravel()

    return both, rng.standard_normal(sum(shape) * rank)


def cluster(seed: int = 0, atoms: int = 38):
    """Lennard-Jones atoms, from a shaken lattice. Shifts and rotations do as well."""
    sites = np.indices((4, 4, 4)).reshape(3, -1).T[:atoms]

    def both(w):
        gaps = w.reshape(-1, 1, 3) - w.reshape(1, -1, 3)
        squares = np.sum(gaps**2, axis=2) + np.diag(np.full(atoms, np.inf))
        sixth = squares**-3
        forces = np.einsum("ij,ijk->ik", (24 * sixth - 48 * sixth**2) / squares, gaps)
        return 2 * np.sum(sixth**2 - sixth), forces.ravel()

    return both, (1.1 * sites + 0.1 * np.random.default_rng(seed).standard_normal(sites.shape)).ravel()
