"""The dipole and density model, which gives the dipole moment and the density in space. Both are of DFT quality.

These turn with the molecule, so the model is equivariant and separate from the density map. A density coefficient of
degree l is a sum of the descriptor's expansion coefficients of that degree, each times an invariant function of the
atom's surroundings. The dipole is such a term of degree 1, plus a charge on each atom.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.frames import Frame
from ...numerics.kernels import InducingPoints
from ...numerics.regression import Fold, NormalEquations, best_ridge
from .descriptor import Expansion, Layout, radial_functions
from .projection import Projection
from .sites import batches, choose_inducing_points, principal_projection

_AXES, _WIDTH, _INDUCING_POINTS = 24, 4.0, 360
_GATES = 20  # leading kernel features that multiply a coefficient with l > 0
_MOST_ATOMS = 12_000


def _ridge_fit(systems: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, float]:
    """Weights for (rows, targets) that come a frame at a time, and the error on every fifth frame."""
    rows, targets = zip(*systems, strict=True)
    total = NormalEquations(rows[0].shape[1], targets[0].shape[1:])
    total.add(np.concatenate(rows), np.concatenate(targets))
    held = np.concatenate(rows[::5]), np.concatenate(targets[::5])
    trial = best_ridge([Fold(total.without(*held), *held)], 1e-6)
    return total.solve(trial.ridge).weights, trial.score


@dataclass(frozen=True, eq=False)
class DipoleAndDensityModel:
    """``weights`` holds "dipole", and for each element Z that had densities "degrees/Z", the l of each of
    its stored coefficients, and "density/Z/l"."""

    projection: Projection
    inducing: list[InducingPoints]
    weights: dict[str, np.ndarray]

    @classmethod
    def fit(cls, frames: Sequence[Frame], charge: int, rng: np.random.Generator) -> tuple[DipoleAndDensityModel, float]:
        """The map, and its held-out error in a component of the dipole. The frames need dipoles."""
        frames = [frames[i] for i in rng.permutation(len(frames))]
        frames = frames[: 1 + np.sum(np.cumsum([len(frame.numbers) for frame in frames]) < _MOST_ATOMS)]
        projection = principal_projection(frames, radial_functions(), _AXES).times(np.eye(_AXES) / _WIDTH)
        field = cls(projection, choose_inducing_points(projection, frames, _INDUCING_POINTS, rng), {})
        systems: list[tuple[np.ndarray, np.ndarray]] = []
        for batch in batches(frames, projection.elements):
            dipoles = [frame.dft_dipole - charge * frame.positions.mean(axis=0) for frame in batch.frames]
            systems += zip(field._dipole_rows(batch.layout, batch.positions), dipoles, strict=True)
        field.weights["dipole"], error = _ridge_fit(systems)
        if all(frame.density is not None for frame in frames):
            field._fit_density(frames)
        return field, error

    def _features(self, layout: Layout, positions: np.ndarray) -> Callable[[int, slice, int], np.ndarray]:
        """A function from an element, its atoms and l to (frames, atoms, 2l + 1, features)."""
        expansion = Expansion(self.projection.basis, layout, positions)
        points = self.projection.place(expansion)
        scalars = {}
        for element, atoms_of_element in layout.groups:
            x = points[:, atoms_of_element]
            kernel = self.inducing[element].features(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)
            scalars[element] = np.concatenate([np.ones((*x.shape[:2], 1)), kernel], axis=2)

        def features(element: int, atoms_of_element: slice, degree: int) -> np.ndarray:
            if degree == 0:
                return scalars[element][:, :, None]
            block = expansion.blocks[degree].reshape(*positions.shape[:2], -1, 2 * degree + 1)[:, atoms_of_element]
            gated = np.einsum("facm,fag->famcg", block, scalars[element][..., :_GATES])
            return gated.reshape(*gated.shape[:3], -1)

        return features

    def _dipole_rows(self, layout: Layout, positions: np.ndarray) -> np.ndarray:
        features, arms = self._features(layout, positions), positions - positions.mean(axis=1, keepdims=True)
        vectors = len(self.projection.basis.blocks[1])
        parts = [np.zeros((len(arms), 3, 1 + len(c) + vectors * min(_GATES, 1 + len(c)))) for c in self.inducing]
        for element, atoms_of_element in layout.groups:
            both = [
                arms[:, atoms_of_element, :, None] * features(element, atoms_of_element, 0),
                features(element, atoms_of_element, 1),
            ]
            parts[element] = np.concatenate(both, axis=3).sum(axis=1)
        return np.concatenate(parts, axis=2)

    def _split(self, numbers: np.ndarray, density: np.ndarray) -> list[np.ndarray]:
        """A stored density's coefficients, atom by atom."""
        return np.split(density, np.cumsum([len(self.weights[f"degrees/{z}"]) for z in numbers])[:-1])

    def _fit_density(self, frames: Sequence[Frame]) -> None:
        from ...engine.density import coefficient_degrees

        self.weights.update({f"degrees/{z}": coefficient_degrees(int(z)) for z in self.projection.elements})
        for degree in range(4):
            systems: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
            for batch in batches(frames[: 1 + len(frames) // (1 + len(frames) // 400)], self.projection.elements):
                features = self._features(batch.layout, batch.positions)
                for element, atoms_of_element in batch.layout.groups:
                    z = self.projection.elements[element]
                    if not (wanted := self.weights[f"degrees/{z}"] == degree).any():
                        continue
                    for frame, rows in zip(batch.frames, features(element, atoms_of_element, degree), strict=True):
                        parts = self._split(frame.numbers, np.asarray(frame.density))
                        values = np.array([parts[atom][wanted] for atom in np.flatnonzero(frame.numbers == z)])
                        targets = values.reshape(len(values), -1, 2 * degree + 1).transpose(0, 2, 1)
                        systems.setdefault(z, []).append((np.concatenate(rows), np.concatenate(targets)))
            for z, system in systems.items():
                self.weights[f"density/{z}/{degree}"] = _ridge_fit(system)[0]

    def dipoles(self, numbers: np.ndarray, positions: np.ndarray, charge: int) -> np.ndarray:
        """(frames, 3) in e Å about the origin, from positions (frames, atoms, 3)."""
        layout = Layout.of(numbers, self.projection.elements)
        rows = self._dipole_rows(layout, positions[:, layout.order])
        return rows @ self.weights["dipole"] + charge * positions.mean(axis=1)

    def knows_density(self, numbers: np.ndarray) -> bool:
        return all(f"density/{z}/0" in self.weights for z in numbers)

    def density(self, numbers: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """One geometry's density in the stored form. Coefficients with l > 3 are zero."""
        layout = Layout.of(numbers, self.projection.elements)
        features, parts = self._features(layout, positions[None, layout.order]), []
        for element, atoms_of_element in layout.groups:
            z = self.projection.elements[element]
            degrees = self.weights[f"degrees/{z}"]
            values = np.zeros((atoms_of_element.stop - atoms_of_element.start, len(degrees)))
            for degree in range(min(degrees.max(), 3) + 1):
                shells = features(element, atoms_of_element, degree)[0] @ self.weights[f"density/{z}/{degree}"]
                values[:, degrees == degree] = shells.transpose(0, 2, 1).reshape(len(values), -1)
            parts += list(values)
        return np.concatenate([parts[atom] for atom in layout.restore])

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = self.projection.arrays() | {f"weights/{name}": array for name, array in self.weights.items()}
        for element, inducing in enumerate(self.inducing):
            arrays |= {f"centres/{element}": inducing.points, f"factor/{element}": inducing.factor}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> DipoleAndDensityModel:
        inducing = [
            InducingPoints(arrays[f"centres/{e}"], arrays[f"factor/{e}"]) for e in range(len(arrays["elements"]))
        ]
        weights = {name.removeprefix("weights/"): arrays[name] for name in arrays if name.startswith("weights/")}
        return cls(Projection.from_arrays(arrays), inducing, weights)
