"""The atoms that frames are aligned on, their reference geometry, and its point group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product

import networkx as nx
import numpy as np
from networkx.algorithms.isomorphism import GraphMatcher

from ...core.bonds import bond_graph, bond_limits, graph_of
from ...core.errors import StructureError
from ...core.frames import Frame, by_formula
from ...core.geometry import distances
from ...core.structure import formula

_FLAT = 0.08  # Å, root mean square: a scaffold that gets this thin along an axis counts as having no depth there
_MOST_MATCHES = 2000


def connected_graph(numbers: np.ndarray, positions: np.ndarray) -> nx.Graph:
    """The bonds, and as many stretched ones as it takes to hold the molecule together."""
    graph = graph_of(numbers, positions)
    if not nx.is_connected(graph):
        stretch = np.nan_to_num(distances(positions) / bond_limits(numbers), posinf=0.0)
        graph.add_edges_from(nx.minimum_spanning_edges(nx.from_numpy_array(stretch), data=False))
    return graph


def best_rotations(points: np.ndarray, reference: np.ndarray, mirror: bool) -> tuple[np.ndarray, np.ndarray]:
    """For centred points (..., m, 3), the matrices Q that bring points @ Q nearest to the reference, and the
    root mean square distances left. ``mirror`` allows reflections."""
    u, _, vt = np.linalg.svd(points.swapaxes(-1, -2) @ reference)
    if not mirror:
        u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt, np.sqrt(np.square(points @ u @ vt - reference).sum(axis=-1).mean(axis=-1))


def _depths(points: np.ndarray) -> np.ndarray:
    """The least extent of any of the frames (frames, m, 3) along its three principal axes."""
    centred = points - points.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(centred.swapaxes(1, 2) @ centred / points.shape[1])
    return np.sqrt(np.maximum(variances, 0)).min(axis=0)[::-1]


def _skeleton(frame: Frame, several: bool) -> nx.Graph:
    """The heavy atoms; their rings, if several molecules must share them; or with hydrogens, if they are in line."""
    z, graph = frame.numbers, connected_graph(frame.numbers, frame.positions)
    heavy = [atom for atom in graph if z[atom] > 1]
    if several and len(rings := nx.k_core(graph.subgraph(heavy), 2)):
        return rings
    if len(heavy) < 3 or _depths(frame.positions[None, heavy])[1] < 2 * _FLAT:
        hydrogens = [attached for atom in heavy if (attached := [other for other in graph[atom] if z[other] == 1])]
        # The fewer hydrogens an atom has, the fewer ways they can swap places.
        for size in sorted(set(map(len, hydrogens))):
            heavy += [atom for attached in hydrogens if len(attached) == size for atom in attached]
            if _depths(frame.positions[None, heavy])[1] >= 2 * _FLAT:
                break
    return graph.subgraph(heavy) if len(heavy) > 1 else graph


def _is_group(operations: np.ndarray) -> bool:
    products = (operations[:, None] @ operations).reshape(-1, 1, 3, 3)
    return bool(np.abs(products - operations).max(axis=(2, 3)).min(axis=1).max() < 1e-8)


@dataclass(frozen=True, eq=False)
class Scaffold:
    """Atoms with their bonds (n, 2), a centred reference geometry, and its point group as matrices (order, 3, 3),
    the identity first. A reference without depth lies in the plane z = 0."""

    numbers: np.ndarray
    bonds: np.ndarray
    reference: np.ndarray
    operations: np.ndarray

    @property
    def solid(self) -> bool:
        return bool(self.reference[:, 2].any())

    def matches(self, graph: nx.Graph) -> np.ndarray:
        """(matches, m): each way in which a molecule's atoms can play the scaffold's."""
        matcher = GraphMatcher(graph, bond_graph(self.numbers, self.bonds.tolist()), lambda a, b: a["z"] == b["z"])
        found = islice(matcher.subgraph_monomorphisms_iter(), _MOST_MATCHES)
        return np.array([sorted(match, key=match.get) for match in found], int).reshape(-1, len(self.numbers))

    def matches_in(self, numbers: np.ndarray, positions: np.ndarray) -> np.ndarray:
        found = self.matches(connected_graph(numbers, positions))
        if not len(found):
            raise StructureError(
                f"The fourier representation aligns on a skeleton of {formula(self.numbers)}, which this "
                f"{formula(numbers)} does not contain. Use the atomic representation, which needs no alignment."
            )
        return found

    @classmethod
    def find(cls, frames: Sequence[Frame], symmetry: bool = True) -> Scaffold:
        """The mean geometry of the frames' common skeleton, made exactly as symmetric as it nearly is."""
        groups = by_formula(frames).values()
        lowest = [min((frames[i] for i in members), key=lambda frame: frame.dft_energy or 0.0) for members in groups]
        frame, skeleton = min(((f, _skeleton(f, len(groups) > 1)) for f in lowest), key=lambda pair: len(pair[1]))
        atoms = sorted(skeleton)
        bonds = np.array([[atoms.index(atom) for atom in bond] for bond in skeleton.edges], int).reshape(-1, 2)
        first = frame.positions[atoms] - frame.positions[atoms].mean(axis=0)
        draft = cls(frame.numbers[atoms], bonds, first, np.eye(3)[None])
        aligned = []
        for frame in frames[:: 1 + len(frames) // 200]:
            points = frame.positions[draft.matches_in(frame.numbers, frame.positions)]
            points -= points.mean(axis=1, keepdims=True)
            rotations, misfits = best_rotations(points, first, mirror=True)
            aligned.append((points @ rotations)[misfits.argmin()])
        rank, mean = max(1, int(np.sum(_depths(np.array(aligned)) > _FLAT))), np.mean(aligned, axis=0)
        reference = mean @ np.linalg.svd(mean)[2].T * (np.arange(3) < rank)
        reference, operations = draft._symmetrised(reference, rank)
        return cls(draft.numbers, bonds, reference, operations if symmetry else operations[:1])

    def _symmetrised(self, reference: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The bond graph's automorphisms that a rigid motion can carry out, and the mirrors of a flat shape."""
        permutations = self.matches(bond_graph(self.numbers, self.bonds.tolist()))
        misfits = best_rotations(reference[permutations], reference, mirror=True)[1]
        for tolerance in (0.2, 0.1, 0.03, 1e-6):
            kept, exact = permutations[misfits < tolerance], reference[:, :rank]
            for _ in range(30):
                turns = best_rotations(exact[kept], exact, mirror=True)[0]
                exact = np.mean(exact[kept] @ turns, axis=0)
            if _is_group(operations := _with_mirrors(turns, len(reference))):
                break
        reference = np.pad(exact, [(0, 0), (0, 3 - rank)])
        if rank == 1:  # a slight bow gives the alignment a plane to bring a bent molecule into
            reference[:, 1] = 0.3 * (reference[:, 0] ** 2 - np.mean(reference[:, 0] ** 2))
        distinct = operations[np.unique(operations.round(5) + 0.0, axis=0, return_index=True)[1]]
        return reference, distinct[np.argsort(-np.trace(distinct, axis1=1, axis2=2), kind="stable")]


def _with_mirrors(turns: np.ndarray, atoms: int) -> np.ndarray:
    """Operations (n, rank, rank), each combined with those on the axes that the shape does not reach."""
    rank = turns.shape[1]
    rest = [np.diag(signs) for signs in product((1.0, -1.0), repeat=3 - rank)]
    if rank == 1 and atoms > 3:
        rest += [matrix[::-1] for matrix in rest]
    operations = np.zeros((len(turns), len(rest), 3, 3))
    operations[..., :rank, :rank] = turns[:, None]
    operations[..., rank:, rank:] = np.reshape(rest, (len(rest), 3 - rank, 3 - rank))
    return operations.reshape(-1, 3, 3)
