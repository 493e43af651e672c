"""The ladder term of CCSD in the atomic-orbital basis, where the four-virtual integrals need no transformation."""

from __future__ import annotations

import numpy as np


def _pairs(count: int) -> int:
    return count * (count + 1) // 2


class Ladder:
    """Z[i, j, μ, ν] = Σ (μλ|νσ) τ[i, j, λ, σ], for amplitudes with τ[i, j, λ, σ] = τ[j, i, σ, λ].

    The parts of τ that are even and odd in (λ, σ) do not mix, and each meets a symmetric matrix over pairs.
    Those two matrices are kept as lower triangles, in one panel of rows for each μ.
    """

    def __init__(self, packed: np.ndarray, size: int) -> None:
        """From PySCF's integrals with eightfold symmetry."""
        self.high, self.low = np.tril_indices(size)
        self.pair = np.empty((size, size), int)
        self.pair[self.high, self.low] = self.pair[self.low, self.high] = np.arange(len(self.high))
        self.panels = [self._panel(packed, count) for count in range(1, size + 1)]

    def _panel(self, packed: np.ndarray, count: int) -> np.ndarray:
        start, stop = _pairs(count - 1), _pairs(count)
        rows = np.zeros((count, stop), np.float32)
        for row, index in zip(rows, range(start, stop), strict=True):
            row[: index + 1] = packed[_pairs(index) : _pairs(index + 1)]
        rows[:, start:] += np.tril(rows[:, start:], -1).T
        panel, high, low = np.empty((2, count, stop), np.float32), self.high[:stop], self.low[:stop]
        below, above = high * count + low, low * count + high
        for nu in range(count):
            square = rows.take(self.pair[nu, :count], axis=1)
            first, second = square.take(below), square.take(above)
            np.add(first, second, out=panel[0, nu])
            np.subtract(first, second, out=panel[1, nu])
        return panel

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
