"""Levenberg-Marquardt over all cores at once, for trains of up to a few thousand parameters."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

import ttalg


def linearize(block: ttalg.Block, train: ttalg.TensorTrain) -> tuple[np.ndarray, np.ndarray]:
    jacobian = np.hstack([block.design(train, k).matrix() for k in range(train.ndim)])
    return jacobian.T @ jacobian, jacobian.T @ (block.y - block.predict(train))


class LevenbergMarquardt(ttalg.Solver):
    damping: float = 0.01

    def iterate(self, problem: ttalg.Problem, start: ttalg.TensorTrain) -> Iterator[ttalg.TensorTrain]:
        train, damping = start, self.damping
        while True:
            point = np.concatenate([core.ravel() for core in train.cores])
            sites = (ttalg.Site.at(problem, train, k) for k in range(train.ndim))
            penalty = problem.alpha * scipy.linalg.block_diag(*(site.penalty.matrix() for site in sites))
            gram, descent = problem.rows.sum(linearize, train)
            matrix, descent = gram + penalty, descent - penalty @ point
            scale = np.diag(np.diag(matrix) + 1e-6 * np.diag(matrix).mean())
            objective = problem.objective(train)
            for _ in range(20):
                moved = point + np.linalg.solve(matrix + damping * scale, descent)
                pieces = np.split(moved, np.cumsum([core.size for core in train.cores[:-1]], dtype=int))
                trial = ttalg.TensorTrain([new.reshape(old.shape) for new, old in zip(pieces, train.cores)])
                if problem.objective(trial) < objective:
                    train, damping = trial, max(damping / 5, 1e-8)
                    break
                damping = min(4 * damping, 1e8)
            yield train
