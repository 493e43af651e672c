"""The closed-shell (T) correction in single precision, with the indices of `ccsd`.

For each three occupied orbitals, W[a, b, c] is the sum over the six orders of (ia), (jb), (kc) of

    Σ (ia|bd) t2[k, c, j, d] - Σ (kc|jl) t2[i, a, l, b].

One index that runs over d and then l makes each order a single matrix product.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.blas import sgemm

from .hamiltonian import Hamiltonian

_BLOCK = 40_000  # numbers that are worked on at a time, so that they stay in the processor's cache


def _multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, keep: float) -> None:
    """out = keep × out + left @ right.T, in place."""
    sgemm(1.0, right.T, left.T, keep, out.reshape(len(left), -1).T, trans_a=True, overwrite_c=True)


def _energy(first: np.ndarray, second: np.ndarray, gaps: np.ndarray, t1: np.ndarray, pairs: np.ndarray) -> float:
    """Σ (W + Z) (4 W + its cyclic orders - 2 × its swapped orders) / D, with W = first[a, b, c] + second[b, a, c].

    D adds the three rows of ``gaps``. Z[a, b, c] adds the three products of a row of ``t1`` with the
    matrix of ``pairs`` over the other two indices. With p = (2 W[a, b, c] - W[a, c, b]) / D and
    q = W[c, a, b] / D, the sum is over V[a, b, c] (2 p + q) - V[b, a, c] (p + 2 q) for V = W + Z, in which no
    array is read with a long stride.
    """
    size = len(first)
    height, plane = max(1, _BLOCK // size**2), np.add.outer(gaps[1], gaps[2])
    sums = np.zeros((2, 2))  # of p and q, with V and with V swapped
    over_c, over_b = np.empty((2, size, size), np.float32), np.empty((2, size, 2, size), np.float32)
    over_both = np.empty((2, size, 2), np.float32)
    for start in range(0, size, height):
        slab = slice(start, start + height)
        w, swapped = first[slab] + second[:, slab].swapaxes(0, 1), second[slab] + first[:, slab].swapaxes(0, 1)
        pq = np.array([w.swapaxes(1, 2), swapped.swapaxes(1, 2)])
        np.subtract(w + w, pq[0], out=pq[0])
        pq /= gaps[0, slab, None, None] + plane
        sums[:, 0] += pq.reshape(2, -1) @ w.ravel()
        sums[:, 1] += pq.reshape(2, -1) @ swapped.ravel()
        over_c[:, slab], over_b[:, slab] = pq @ t1[2], t1[:2] @ pq
        for which in range(2):
            over_both[:, slab, which] = pq.reshape(2, len(w), -1) @ pairs[which].ravel()
    for which, last in enumerate((pairs[2], pairs[2].T)):
        sums[:, which] += over_both[..., which] @ t1[which]
        sums[:, which] += np.tensordot(over_c, last) + np.tensordot(over_b[:, :, 1 - which], pairs[1 - which])
    return float(np.vdot(sums, [[2, -1], [1, -2]]))


def triples_energy(hamiltonian: Hamiltonian, t1: np.ndarray, t2: np.ndarray) -> float:
    g, (o, v), (occupied, virtual) = hamiltonian.integrals, hamiltonian.spaces, t1.shape
    gaps = hamiltonian.energies[o, None] - hamiltonian.energies[v]
    wide = np.concatenate([g[:, v, v, v], -t2.transpose(0, 1, 3, 2)], axis=3).reshape(occupied, virtual**2, -1)
    narrow = np.concatenate([t2.transpose(2, 0, 1, 3), g[:, v, o, o].transpose(2, 0, 1, 3)], axis=3).copy()
    ovov = np.ascontiguousarray(g[:, v, o, v].transpose(0, 2, 1, 3))
    halves, total = np.empty((2, virtual, virtual, virtual), np.float32), 0.0
    for k in range(occupied):
        turned = wide[k].reshape(virtual, virtual, -1).swapaxes(0, 1).reshape(virtual**2, -1)
        for i, j in np.ndindex(occupied, occupied):
            # Each set of three comes once. Where two are equal they are i and j, and so the halves are equal.
            if not (i > j > k or i == j != k):
                continue
            for half, (m, n) in zip(halves, [(i, j), (j, i)][: 1 + (i != j)], strict=False):
                _multiply(half, wide[m], narrow[n, k], 0.0)
                _multiply(half, narrow[k, m], wide[n], 1.0)
                _multiply(half, narrow[n, m], turned, 1.0)
            three, pairs = [i, j, k], ovov[[j, i, i], [k, k, j]]
            total += (1 + (i != j)) * _energy(halves[0], halves[int(i != j)], gaps[three], t1[three], pairs)
    return total
