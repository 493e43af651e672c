"""The ladder term of CCSD, which alone needs the integrals over four virtual orbitals."""

from __future__ import annotations

import numpy as np


def pairs(count: int) -> int:
    return count * (count + 1) // 2


class Ladder:
    """Z[i, j, p, r] = Σ (pq|rs) τ[i, j, q, s], for amplitudes with τ[i, j, q, s] = τ[j, i, s, q].

    The parts of τ that are even and odd in (q, s) do not mix, and each meets a symmetric matrix over pairs.
    Those two matrices are kept as lower triangles, in one panel of rows for each p.
    """

    def __init__(self, size: int) -> None:
        self.high, self.low = np.tril_indices(size)
        self.pair = np.empty((size, size), int)
        self.pair[self.high, self.low] = self.pair[self.low, self.high] = np.arange(len(self.high))
        self.panels: list[np.ndarray] = []

    def add(self, integrals: np.ndarray) -> None:
        """Take (pq|rs) of the next p, as [q, pair of r and s], with no orbital beyond p."""
        count, stop = integrals.shape
        panel, high, low = np.empty((2, count, stop), np.float32), self.high[:stop], self.low[:stop]
        below, above = high * count + low, low * count + high
        for r in range(count):
            square = integrals.take(self.pair[r, :count], axis=1)
            first, second = square.take(below), square.take(above)
            np.add(first, second, out=panel[0, r])
            np.subtract(first, second, out=panel[1, r])
        self.panels.append(panel)

    def __call__(self, amplitudes: np.ndarray) -> np.ndarray:
        i, j = np.tril_indices(len(amplitudes))
        by_pair = amplitudes[i, j].transpose(1, 2, 0)
        first, second = by_pair[self.high, self.low], by_pair[self.low, self.high]
        parts = np.array([first + second, first - second]) / 2
        parts[0, self.high == self.low] /= 2
        sums = np.zeros_like(parts)
        for panel in self.panels:
            count, stop = panel.shape[1:]
            start = stop - count
            for matrix, part, total in zip(panel, parts, sums, strict=True):
                total[start:stop] += matrix @ part[:stop]
                total[:start] += matrix[:, :start].T @ part[start:stop]
        by_pair[self.high, self.low], by_pair[self.low, self.high] = sums[0] + sums[1], sums[0] - sums[1]
        result = np.empty_like(amplitudes)
        result[j, i], result[i, j] = by_pair.transpose(2, 1, 0), by_pair.transpose(2, 0, 1)
        return result
