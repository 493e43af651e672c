"""What a representation is trained on, and what it has to deliver.

A representation turns a geometry into `COLUMNS` numbers. Three are energies: DFT, direct and Δ. The direct energy
and Δ each come with `SAMPLES` posterior samples, which are deviations from it. Their norm gives the predictive
standard deviation.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import hypot
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

if TYPE_CHECKING:
    from ..core.frames import Frame
    from ..core.levels import CCLevel
    from ..numerics.regression import Solution

SAMPLES = 16
DFT, DIRECT, DELTA = 0, 1, 2 + SAMPLES  # the samples of DIRECT and DELTA follow their column
COLUMNS = DELTA + 1 + SAMPLES

# Takes a weight for each column (frames, columns), or one column's index. Gives the gradient (frames, atoms, 3).
Gradient = Callable[[np.ndarray | int], np.ndarray]
# Takes positions (frames, atoms, 3) and a number of columns. Gives those columns (frames, columns).
Surface = Callable[[np.ndarray, int], tuple[np.ndarray, Gradient]]


class Maps(Protocol):
    """The fitted maps of one representation."""

    name: ClassVar[str]
    prior: ClassVar[bool]  # whether the energies are added to the Morse prior

    @property
    def fast(self) -> bool:
        """Whether a gradient costs about as much as an energy."""

    def surface(self, numbers: np.ndarray) -> Surface: ...

    def arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Maps: ...


@dataclass(frozen=True)
class Targets:
    """One energy for each of some frames. ``values`` have the mean of their composition subtracted, which ``means``
    keeps."""

    values: np.ndarray
    molecule: np.ndarray
    means: np.ndarray

    @classmethod
    def centred(cls, values: Sequence[float] | np.ndarray, molecule: np.ndarray) -> Targets:
        means = np.bincount(molecule, values) / np.bincount(molecule)
        return cls(values - means[molecule], molecule, means)

    def constants(self, size: float) -> np.ndarray:
        """One column a composition. Its ``size`` must be so large that the ridge leaves its weight free."""
        return size * np.eye(len(self.means))[self.molecule]


@dataclass(frozen=True)
class TrainingSet:
    """Distinct frames with DFT energies, the index of each one's composition, and the level of ``cc_energy``."""

    frames: list[Frame]
    molecule: np.ndarray
    target: CCLevel

    @property
    def with_cc(self) -> TrainingSet:
        return self[np.flatnonzero([frame.cc_energy is not None for frame in self.frames])]

    def __getitem__(self, index: np.ndarray) -> TrainingSet:
        return TrainingSet([self.frames[i] for i in index], self.molecule[index], self.target)

    def __len__(self) -> int:
        return len(self.frames)

    def targets(self, label: str) -> Targets:
        return Targets.centred([getattr(frame, label) for frame in self.frames], self.molecule)


@dataclass(frozen=True)
class Calibration:
    """Turns posterior samples into a predictive standard deviation σ, in eV.

        s = √(|samples|² + floor²)        σ = s · min(s / knee, 1)^power

    The power is there because true errors fall faster than s towards the middle of the data.
    """

    floor: float
    knee: float
    power: float

    def posterior_deviation(self, samples: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(samples).sum(axis=1) + self.floor**2)

    def deviation(self, posterior_deviation: np.ndarray) -> np.ndarray:
        return posterior_deviation * np.minimum(posterior_deviation / self.knee, 1.0) ** self.power

    def at_least(self, noise: float) -> Calibration:
        """With the floor raised so that σ is nowhere below ``noise``. The power alone would take it towards zero."""
        needed = self.knee * (noise / self.knee) ** (1 / (1 + self.power)) if noise < self.knee else noise
        return replace(self, floor=max(self.floor, needed))

    @classmethod
    def fit(cls, errors: np.ndarray, posterior_deviations: np.ndarray, noise: float) -> tuple[Calibration, float]:
        """The calibration under which the held-out ``errors`` are most probable, and the factor to scale the
        posterior samples by."""
        floor = float(np.hypot(noise, 0.25 * np.median(posterior_deviations))) + 1e-12
        posterior_deviations = np.hypot(posterior_deviations, floor)
        knee, options = float(np.quantile(posterior_deviations, 0.9)), []
        for power in np.linspace(0, 0.8, 17):
            shape = cls(floor, knee, power).deviation(posterior_deviations)
            scale = float(np.sqrt(np.mean((errors / shape) ** 2))) + 1e-12
            # A prior holds the power near its usual value where the errors are few.
            options.append((np.log(scale * shape).sum() + 8 * (power - 0.25) ** 2, scale, float(power)))
        _, scale, power = min(options)
        return cls(scale * floor, scale * knee, power), scale


@dataclass(frozen=True)
class Readout:
    """A linear readout: the weights that turn the features into one energy.

    ``weights`` is (features, 1 + SAMPLES) and ``offsets`` is (compositions, 1 + SAMPLES). The first column gives the
    energy, and the others its posterior samples. ``error`` is the held-out mean absolute error.
    """

    weights: np.ndarray
    offsets: np.ndarray
    calibration: Calibration
    error: float

    @classmethod
    def calibrated(
        cls,
        solution: Solution,
        targets: Targets,
        constant: float,
        errors: np.ndarray,
        posterior_deviations: np.ndarray,
        rng: np.random.Generator,
        noise: float = 0.0,
    ) -> tuple[Readout, np.ndarray]:
        """The readout of a regression, and the predictive standard deviations of its held-out frames.

        The posterior samples are scaled so that the held-out ``errors`` match those deviations. The last features
        must be the constant columns of ``targets``. ``noise`` is the scatter of the labels, in the unit of
        ``posterior_deviations``, where the fit has measured it.
        """
        calibration, scale = Calibration.fit(errors, posterior_deviations, noise)
        columns = np.column_stack([solution.weights, scale * solution.samples(SAMPLES, rng)])
        weights, offsets = np.split(columns, [-len(targets.means)])
        offsets = constant * offsets
        offsets[:, 0] += targets.means
        readout = cls(weights, offsets, calibration, float(np.abs(errors).mean()))
        return readout, calibration.deviation(calibration.posterior_deviation(scale * posterior_deviations[:, None]))

    def __add__(self, other: Readout) -> Readout:
        """The sum of two independent readouts of the same features. Their errors add in quadrature."""
        a, b, error = self.calibration, other.calibration, hypot(self.error, other.error)
        power = (a.power * a.knee**2 + b.power * b.knee**2) / (a.knee**2 + b.knee**2)
        calibration = Calibration(hypot(a.floor, b.floor), hypot(a.knee, b.knee), power)
        return Readout(self.weights + other.weights, self.offsets + other.offsets, calibration, error)


def side_by_side(dft: np.ndarray, direct: np.ndarray, delta: np.ndarray) -> np.ndarray:
    """Join arrays (rows, 1 + SAMPLES) of the three readouts into one of (rows, COLUMNS)."""
    return np.hstack([dft[:, :1], direct, delta])


@dataclass(frozen=True)
class Fitted:
    """A representation's result. ``force_error`` is the energy map's, where it had forces to hold out,
    and ``force_ratio`` is a force component's standard deviation over the energy's, in 1/Å."""

    maps: Maps
    dft: Readout
    direct: Readout
    delta: Readout
    force_error: float | None = None
    force_ratio: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    dimensions: dict[str, dict[str, float]] = field(default_factory=dict)
    terms: dict[str, dict[str, float]] = field(default_factory=dict)
