"""The energy map: a sum over atoms of a Gaussian kernel, fitted to DFT energies and forces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..maps import Head, Targets, TrainingSet
from ..numerics.kernels import Centres
from ..numerics.regression import Solution, best_ridge
from ..numerics.selection import deal
from ..progress import Progress
from ..resources import require_memory
from .embedding import Embedding
from .examples import CONSTANT, ENERGY_WEIGHT, EnergyData, Examples
from .metric import learn_transform
from .potential import radial_functions
from .sites import choose_centres, principal_embedding

MOST_CENTRES = 4500
MOST_DELTA_FRAMES = 12_000  # in one fit of the Δ map; these features could not use more
_AXES, _DIMENSIONS = 160, 38  # principal axes that the metric may draw on, and what it keeps of them
_WIDTHS = (2.0, 4.0, 8.0)
_RIDGE = 1e-7
_FEW_FRAMES = 150  # below this, five folds validate and none is left to learn a metric from
_ANCHORS, _CENTRES = 7.0, 13.0  # centres over the root of the rows: while a metric is learned, and with it
_MOST_ANCHORS, _ROWS_AN_ANCHOR = 1600, 6
_FEWEST_STEPS, _PASSES = 60, 18
_CACHE_BYTES = 6e8  # of derivatives kept for learning the metric


@dataclass(frozen=True)
class Regression:
    """The fit of all outputs of `EnergyData`. ``errors`` (rows, outputs) are held out, and ``spreads`` belong to the
    rows that are energies."""

    energies: list[Targets]
    solution: Solution
    ridge: float
    errors: np.ndarray
    is_energy: np.ndarray
    spreads: np.ndarray

    @classmethod
    def fit(cls, data: EnergyData, embedding: Embedding, centres: list[Centres], progress: Progress) -> Regression:
        examples = data.examples(embedding, np.arange(len(data.frames)))
        steps = -(-sum(len(frame.numbers) for frame in data.frames) // 400)
        total, folds, is_energy = data.equations(progress(examples, "Fitting the energy map", steps), centres)
        trial = best_ridge(folds, _RIDGE)
        flags = np.split(is_energy, np.cumsum([len(fold.rows) for fold in folds])[:-1])
        spreads = [s.spread(fold.rows[own]) for s, fold, own in zip(trial.solutions, folds, flags, strict=True)]
        return cls(
            data.energies, total.solve(trial.ridge), trial.ridge, trial.errors, is_energy, np.concatenate(spreads)
        )

    def head(self, mix: np.ndarray, rng: np.random.Generator) -> tuple[Head, np.ndarray]:
        """That of a mixture of the outputs, and the standard deviations of its held-out energies."""
        values, means = (mix @ [getattr(own, name) for own in self.energies] for name in ("values", "means"))
        targets = replace(self.energies[0], values=values, means=means)
        solution = replace(self.solution, weights=self.solution.weights @ mix)
        errors = self.errors[self.is_energy] @ mix
        return Head.calibrated(solution, targets, CONSTANT, errors / ENERGY_WEIGHT, self.spreads / ENERGY_WEIGHT, rng)


@dataclass(frozen=True)
class EnergyMap:
    """``guide`` is a regression on the same features whose outputs include the guides, if the frames have them."""

    embedding: Embedding
    centres: list[Centres]
    head: Head
    guide: Regression | None
    force_error: float | None
    force_ratio: float | None
    settings: dict[str, Any]


def _folds(data: TrainingSet) -> np.ndarray:
    if len(data) < _FEW_FRAMES:
        return deal(len(data), 5)
    affordable = 2000 / max(len(frame.numbers) for frame in data.frames)
    folds = round(len(data) / np.clip(min(len(data) / 10, affordable), 40, 150))
    return np.where(deal(len(data), folds) == folds // 2, 0, -1)


def _mostly_guided(data: TrainingSet) -> TrainingSet | None:
    """The frames with MP2 labels, if they are nine in ten of each composition's. Fewer might not span the data."""
    guided = np.array([frame.guided for frame in data.frames])
    shares = np.bincount(data.molecule, guided) / np.bincount(data.molecule)
    return data[np.flatnonzero(guided)] if shares.min() >= 0.9 else None


def _require_room(data: EnergyData, centres: int, memory_GB: float | None) -> None:
    matrices = 3 + 3 * (data.fold.max() + 1)
    held = 2 * data.rows[data.fold >= 0].sum() + 3 * max(1200, data.rows.max())
    held = max(held, 4 * min(len(data.frames), MOST_DELTA_FRAMES))  # the Δ map keeps a few copies of one row a frame
    cache = min(_CACHE_BYTES, 8 * _AXES * np.sum(data.rows**2) / 3)
    require_memory(
        3e8 + max(2 * cache, 8 * centres * (matrices * centres + held)),
        f"Training on {len(data.frames)} frames with {centres} centres",
        "Close other programs, or lower the number of centres (--centres).",
        memory_GB,
    )


def _teaching(data: EnergyData, principal: Embedding, index: np.ndarray) -> list[Examples]:
    """One batch a composition. Single precision is ample for a slope, and halves the memory and its traffic."""
    return [
        replace(e, sites=replace(e.sites, jacobian=j.astype(np.float32))) if (j := e.sites.jacobian) is not None else e
        for e in data.examples(principal, index, atoms=10**9)
    ]


def _choose_metric(
    data: EnergyData, principal: Embedding, most_centres: int, rng: np.random.Generator, progress: Progress
) -> tuple[np.ndarray, list[np.ndarray], dict[str, Any]]:
    """The map of the principal axes whose small trial fit does best on the held-out frames. A learned map has
    adapted to the centres that it was learned with, so those come with it."""
    held, free = np.flatnonzero(data.fold >= 0), rng.permutation(np.flatnonzero(data.fold < 0))
    free = free[: 1 + np.sum(np.cumsum(8 * _AXES * data.rows[free] ** 2 / 3) < _CACHE_BYTES)]
    rows, teaching = data.rows[free].sum(), _teaching(data, principal, free)
    size = int(np.clip(_ANCHORS * data.rows.sum() ** 0.5, 100, min(_MOST_ANCHORS, most_centres)))
    share = _ROWS_AN_ANCHOR * size / max(rows, 1)
    trial = [*data.examples(principal, held), *(e[np.arange(len(e.index)) <= share * len(e.index)] for e in teaching)]
    anchors = [c.points for c in choose_centres(principal, data.frames, size, rng)]

    def score(transform: np.ndarray) -> float:
        centres = [Centres.choose(a @ t, len(a)) for a, t in zip(anchors, transform, strict=True)]
        return best_ridge(data.equations((e.times(transform) for e in trial), centres)[1], _RIDGE).score

    leading = np.tile(np.eye(_AXES, _DIMENSIONS), (len(anchors), 1, 1)) * _WIDTHS[1]
    scores = {width: score(leading / width) for width in progress(_WIDTHS, "Choosing the width")}
    width = min(scores, key=scores.__getitem__)
    teaching = [data.for_the_metric(e) for e in teaching if e.sites.jacobian is not None]
    if sum(len(e.index) for e in teaching) >= 20:
        steps = int(max(_FEWEST_STEPS, _PASSES / share))
        learned = learn_transform(teaching, anchors, leading / width, steps, _ROWS_AN_ANCHOR * size, rng, progress)
        if score(learned) < scores[width]:
            first = [a @ t for a, t in zip(anchors, learned, strict=True)]
            return learned, first, {"width": width, "metric": "learned"}
    return leading / width, [], {"width": width, "metric": "principal axes"}


def fit_energy_map(
    training: TrainingSet,
    most_centres: int,
    memory_GB: float | None,
    rng: np.random.Generator,
    progress: Progress,
) -> EnergyMap:
    elements = np.unique(np.concatenate([frame.numbers for frame in training.frames]))
    data = EnergyData(training, elements, _folds(training))
    rows = int(data.rows.sum())
    count = min(most_centres, max(rows // 2, min(3 * rows, 600)))
    _require_room(data, count, memory_GB)

    principal = principal_embedding(data.frames, radial_functions(), _AXES).times(np.eye(_AXES) / _WIDTHS[1])
    transform, first, settings = _choose_metric(data, principal, count, rng, progress)
    embedding = principal.times(transform)
    count = min(count, max(600, int(_CENTRES * rows**0.5))) if first else count
    centres = choose_centres(embedding, data.frames, count, rng, first)
    regression = Regression.fit(data, embedding, centres, progress)
    mix = np.eye(len(data.energies))[0]
    head, deviations = regression.head(mix, rng)
    settings |= {"centres": sum(map(len, centres)), "ridge": regression.ridge}
    guide = regression if data.guided else None
    if not data.guided and (guided := _mostly_guided(training)):
        guide = Regression.fit(EnergyData(guided, elements, _folds(guided)), embedding, centres, progress)
    is_energy, force_errors = regression.is_energy, regression.errors[~regression.is_energy] @ mix
    if is_energy.all():
        return EnergyMap(embedding, centres, head, guide, None, None, settings)
    ratio = np.sqrt(np.mean((force_errors / deviations[np.cumsum(is_energy)[~is_energy] - 1]) ** 2))
    return EnergyMap(embedding, centres, head, guide, float(np.abs(force_errors).mean()), float(ratio), settings)
