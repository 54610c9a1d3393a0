"""Functions for timing. Each large one gives its value, its gradient and a start."""

import numpy as np

SMALL = {
    "bowl": (lambda x: (x[0] - 1) ** 2 + 10 * (x[1] + 2) ** 2, [3.0, 1.0]),
    "Rosenbrock": (lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, [-1.2, 1.0]),
    "Himmelblau": (lambda x: (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2, [0.0, 0.0]),
    "exponentials": (
        lambda x: np.exp(x[0] + 3 * x[1]) + np.exp(x[0] - 3 * x[1]) + np.exp(-x[0]),
        [-1.0, 1.0],
    ),
}


def rosenbrock(count):
    def value(x):
        return np.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)

    def gradient(x):
        slopes, gap = np.empty(count), x[1::2] - x[::2] ** 2
        slopes[::2], slopes[1::2] = -400 * x[::2] * gap - 2 * (1 - x[::2]), 200 * gap
        return slopes

    return value, gradient, np.tile([-1.2, 1.0], count // 2)


def quadratic(count):
    curvatures = np.linspace(1, 100, count)
    return lambda x: np.sum(curvatures * (x - 1) ** 2) / 2, lambda x: curvatures * (x - 1), np.zeros(count)


def denoising(count):
    signal = np.sin(np.arange(count) / 30) + 0.3 * np.random.default_rng(0).standard_normal(count)

    def value(x):
        return np.sum((x - signal) ** 2) / 2 + np.sum(np.sqrt(np.diff(x) ** 2 + 0.01))

    def gradient(x):
        jumps, slopes = np.diff(x), x - signal
        pull = jumps / np.sqrt(jumps**2 + 0.01)
        slopes[1:] += pull
        slopes[:-1] -= pull
        return slopes

    return value, gradient, signal


def chain(count):
    """Rosenbrock's valley with each variable tied to the next, which takes thousands of steps."""

    def value(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def gradient(x):
        slopes, gap = np.zeros(count), x[1:] - x[:-1] ** 2
        slopes[:-1] = -400 * x[:-1] * gap - 2 * (1 - x[:-1])
        slopes[1:] += 200 * gap
        return slopes

    return value, gradient, np.zeros(count)


LARGE = [rosenbrock, quadratic, denoising, chain]
