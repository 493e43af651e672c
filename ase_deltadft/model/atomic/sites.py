"""The atoms of training frames as points, the inducing points among them, and the regression rows that follow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.frames import Frame, by_formula
from ...numerics.kernels import InducingPoints, gaussian, principal_axes
from ...numerics.threads import in_threads
from .descriptor import DescriptorBasis, Expansion, Layout
from .projection import Projection

_CACHED = 100_000  # numbers that stay in the processor's cache
_MOST_SITES = 20_000  # atoms of an element that its principal axes are found from


@dataclass(frozen=True)
class Batch:
    """Frames of one composition, with their places in the list that they came from."""

    frames: list[Frame]
    index: np.ndarray
    layout: Layout

    def by_atom(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Stack one (atoms, ...) array a frame, each sorted into the order of the layout."""
        orders = (np.argsort(frame.numbers, kind="stable") for frame in self.frames)
        return np.array([array[order] for array, order in zip(arrays, orders, strict=True)])

    @property
    def positions(self) -> np.ndarray:
        return self.by_atom([frame.positions for frame in self.frames])


def batches(frames: Sequence[Frame], elements: np.ndarray, atoms: int = 600) -> Iterator[Batch]:
    """The frames in batches of about that many atoms."""
    for members in by_formula(frames).values():
        layout = Layout.of(np.sort(frames[members[0]].numbers), elements)
        size = max(1, atoms // len(layout.numbers))
        for start in range(0, len(members), size):
            index = members[start : start + size]
            yield Batch([frames[i] for i in index], np.array(index), layout)


@dataclass(frozen=True)
class Sites:
    """Points (frames, atoms, d) and, where asked for, their derivatives (frames, atoms, d, 3 × atoms)."""

    layout: Layout
    points: np.ndarray
    jacobian: np.ndarray | None = None

    def __getitem__(self, frames: np.ndarray) -> Sites:
        return Sites(self.layout, self.points[frames], None if self.jacobian is None else self.jacobian[frames])

    def times(self, transform: np.ndarray) -> Sites:
        """After a linear map (elements, d, new d)."""
        by_atom = transform[self.layout.species.argmax(axis=1)]
        points = (self.points.transpose(1, 0, 2) @ by_atom).transpose(1, 0, 2)
        jacobian = None if self.jacobian is None else by_atom.swapaxes(1, 2).astype(self.jacobian.dtype) @ self.jacobian
        return Sites(self.layout, points, jacobian)

    def _fill(self, block: np.ndarray, atoms: slice, extended: np.ndarray, frames: slice) -> None:
        """∇k = k (c − x)·∇x. The inducing points c are ``extended`` by −1, which makes the x term one more
        coordinate."""
        x, out = self.points[frames, atoms], block[frames]
        kernel = gaussian(x, extended[:-1].T)
        out[:, 0] = kernel.sum(axis=1)
        if self.jacobian is not None:
            by_point = self.jacobian[frames, atoms]
            slopes = np.concatenate([by_point, x[:, :, None] @ by_point], axis=2).transpose(0, 3, 1, 2)
            terms = (slopes.reshape(-1, len(extended)) @ extended).reshape(*slopes.shape[:3], -1)
            np.einsum("fqac,fac->fqc", terms, kernel, out=out[:, 1:])

    def rows(self, inducing: Sequence[InducingPoints], spare: int = 0) -> np.ndarray:
        """(frames, 1 + 3 × atoms, features + spare): the summed features, then their gradient if there is
        a Jacobian. Each element has its own block of columns, and the spare ones are zero."""
        frames, atoms, _ = self.points.shape
        edges = np.cumsum([0, *map(len, inducing)])
        rows = np.zeros((frames, 1 if self.jacobian is None else 1 + 3 * atoms, edges[-1] + spare))
        for element, atoms_of_element in self.layout.groups:
            c = inducing[element].points
            block, step = (
                np.empty((*rows.shape[:2], len(c))),
                1 + _CACHED // (rows.shape[1] * len(c) * (atoms_of_element.stop - atoms_of_element.start)),
            )
            extended = np.vstack([c.T, -np.ones(len(c))])
            chunks = (slice(start, start + step) for start in range(0, frames, step))
            in_threads(partial(self._fill, block, atoms_of_element, extended), chunks)
            whitened = inducing[element].whiten(block.reshape(-1, len(c)))
            rows[..., edges[element] : edges[element + 1]] = whitened.reshape(block.shape)
        return rows


def principal_projection(frames: Sequence[Frame], radial: np.ndarray, count: int) -> Projection:
    """The projection on each element's principal axes, scaled so that its atoms have unit mean squared distance."""
    elements = np.unique(np.concatenate([frame.numbers for frame in frames]))
    basis = DescriptorBasis(radial, len(elements))
    some = [
        frames[i]
        for members in by_formula(frames).values()
        for i in members[:: 1 + len(members) * len(frames[members[0]].numbers) // _MOST_SITES]
    ]
    found: list[list[np.ndarray]] = [[] for _ in elements]
    for batch in batches(some, elements):
        descriptor = Expansion(basis, batch.layout, batch.positions).descriptor
        for element, atoms_of_element in batch.layout.groups:
            found[element].append(descriptor[:, atoms_of_element].reshape(-1, basis.size))
    means, axes, widths_of_axes = zip(*(principal_axes(np.concatenate(f), count) for f in found), strict=True)
    scales = np.maximum(np.linalg.norm(widths_of_axes, axis=1) * 2**0.5, 1e-3)
    return Projection(elements, basis, np.array(means), np.array(axes) / scales[:, None, None])


def sites_of(projection: Projection, batch: Batch, *, jacobian: bool = False) -> Sites:
    positions, layout = batch.positions, batch.layout
    points = projection.place(Expansion(projection.basis, layout, positions))
    if not jacobian:
        return Sites(layout, points)
    slopes = projection.basis.unpacked(projection.axes[layout.species.argmax(axis=1)].transpose(0, 2, 1).copy())
    derivatives = np.concatenate(
        in_threads(lambda frame: Expansion(projection.basis, layout, frame[None]).pull_back(slopes), positions)
    )
    np.einsum("fisix->fisx", derivatives)[...] -= derivatives.sum(axis=3)
    return Sites(layout, points, derivatives.reshape(*points.shape, -1))


def choose_inducing_points(
    projection: Projection,
    frames: Sequence[Frame],
    count: int,
    rng: np.random.Generator,
    first: Sequence[np.ndarray] = (),
) -> list[InducingPoints]:
    """About ``count`` inducing points in all, shared out by the fourth root of each element's abundance. Each
    element's ``first`` points, if given, come before any from the frames.

    Where the frames have too few atoms, shaken copies supply more, because forces determine many more weights than
    there are atoms.
    """
    numbers = np.concatenate([frame.numbers for frame in frames])
    abundance = (numbers[:, None] == projection.elements).sum(axis=0)
    shares = np.ceil(count * abundance**0.25 / np.sum(abundance**0.25)).astype(int)
    pool = [frames[i] for i in rng.permutation(len(frames))]
    copies = min(int(np.max(1.3 * shares / abundance)), 30)
    pool += [
        Frame(frame.numbers, frame.positions + rng.normal(0, 0.03, frame.positions.shape)) for frame in pool * copies
    ]
    wanted = np.maximum(2 * shares, 3000)
    # Frames are taken until the rarest element has its candidates.
    counts = np.cumsum([(frame.numbers[:, None] == projection.elements).sum(axis=0) for frame in pool], axis=0)
    pool = pool[: 1 + np.sum((counts < wanted).any(axis=1))]
    found: list[list[tuple[int, np.ndarray]]] = [[] for _ in projection.elements]
    for batch in batches(pool, projection.elements):
        points = sites_of(projection, batch).points
        for element, atoms_of_element in batch.layout.groups:
            found[element] += zip(batch.index, points[:, atoms_of_element], strict=True)
    candidates = (np.concatenate([x for _, x in sorted(f, key=lambda pair: pair[0])]) for f in found)
    kept = [x[:enough] for x, enough in zip(candidates, wanted, strict=True)]
    if not first:
        return [InducingPoints.choose(x, share) for x, share in zip(kept, shares, strict=True)]
    return [InducingPoints.choose(a, share).extended(x, share) for a, x, share in zip(first, kept, shares, strict=True)]
