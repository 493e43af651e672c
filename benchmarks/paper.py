"""The paper's results with the fourier representation, beside the atomic one. Errors are in kcal/mol.

python benchmarks/paper.py water      # 40 shuffles; draws docs/water.png
python benchmarks/paper.py ethanol    # with and without the mirror, and the two minima
python benchmarks/paper.py benzene    # three density inputs, three energy maps
python benchmarks/paper.py speed      # against the method written plainly
"""

import time

import numpy as np
from ase import Atoms
from fit import peak_memory_GB
from matplotlib.figure import Figure
from plain_fourier import PlainFourier
from public_data import HERE, load, parser, split
from timing import call_time, seconds

import ase_deltadft as dd
from ase_deltadft.core.geometry import fingerprint
from ase_deltadft.core.units import KCAL_MOL
from ase_deltadft.model.learned import LearnedPotential
from ase_deltadft.model.maps import DELTA, DFT, DIRECT
from ase_deltadft.numerics.selection import k_means_subset
from ase_deltadft.simulation.plots import COLOURS
from ase_deltadft.training.train import train_frames

SIZES, SHUFFLES = (10, 15, 20, 30, 40, 50), 40


def fourier(frames, theory, **options):
    return train_frames(frames, theory, **{"representation": "fourier", "energies_only": True} | options)


def map_errors(bundle, frames):
    """The mean absolute errors of the DFT, coupled-cluster and Δ maps."""
    learned = LearnedPotential(bundle, frames[0].to_atoms())
    if bundle.provenance["settings"].get("density") == "scf":  # the frames have their densities already
        surface = learned.surface
        columns = [surface.columns(surface.align(f.numbers, f.positions), f.density) for f in frames]
        predicted = (np.array(columns) + learned.molecule.offsets)[:, [DFT, DIRECT, DELTA]].T
    else:
        positions = np.array([frame.positions for frame in frames])
        predicted = [learned.of(target)(positions, forces=False).energy for target in ("dft", "direct", "correction")]
    labels = np.array([[frame.dft_energy, frame.cc_energy, frame.delta] for frame in frames]).T
    return np.abs(predicted - labels).mean(axis=1) / KCAL_MOL


def row(name, errors):
    print("{:32} DFT map {:.3f}   direct {:.3f}   Δ {:.4f}".format(name, *errors), flush=True)


def draw_water(curves, plain_dft, bundle):
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    for errors, mode, name in zip(curves.T, COLOURS, ("DFT map, against DFT", "Direct", "Δ-DFT"), strict=True):
        left.semilogy(SIZES, errors, "o-", color=COLOURS[mode], label=name)
    left.axhline(plain_dft, ls="--", color=COLOURS["dft"], label="Plain DFT")
    left.set(xlabel="Training frames", ylabel="Mean absolute error (kcal/mol)", title="Learning curves")
    left.legend(fontsize=8)
    lengths, angles = np.meshgrid(np.linspace(0.88, 1.10, 40), np.linspace(92, 118, 40))
    x, y = (lengths * f(np.radians(angles / 2)) for f in (np.sin, np.cos))
    grid = np.stack([x, y, 0 * x, -x, y, 0 * x, 0 * x, 0 * x, 0 * x], axis=-1).reshape(-1, 3, 3)
    learned = LearnedPotential(bundle, Atoms("H2O", grid[0]))
    dft, delta = (learned.of(t)(grid, forces=False).energy.reshape(x.shape) / KCAL_MOL for t in ("dft", "correction"))
    for mode, surface in (("dft", dft), ("delta", dft + delta)):
        middle.contour(lengths, angles, surface - surface.min(), [0.3, 1, 3, 6, 10], colors=COLOURS[mode]).clabel(
            fontsize=7
        )
        middle.plot(lengths.flat[surface.argmin()], angles.flat[surface.argmin()], "D", mfc="none", color=COLOURS[mode])
    figure.colorbar(right.contourf(lengths, angles, delta - delta.min(), 14), label="kcal/mol")
    for panel, title in ((middle, "DFT (orange) and Δ-DFT (blue)"), (right, "The Δ map")):
        panel.set(xlabel="Both O-H lengths (Å)", ylabel="Angle (degrees)", title=title)
    figure.savefig(HERE.parent / "docs/water.png", dpi=90)


def water(data):
    frames, theory, _ = load("water", data)
    curves, atomic = [], []
    for seed in range(SHUFFLES):
        (training, test), rng = split(frames, 52, seed), np.random.default_rng(seed)
        prints = np.array([fingerprint(frame.numbers, frame.positions) for frame in training])
        bundles = [fourier([training[i] for i in k_means_subset(prints, size, rng)], theory) for size in SIZES]
        curves.append([map_errors(bundle, test) for bundle in bundles])
        atomic.append(map_errors(train_frames(training, theory, energies_only=True), test))
    for size, errors in zip(SIZES, np.mean(curves, axis=0), strict=True):
        row(f"fourier, {size} frames", errors)
    row("atomic, 50 frames", np.mean(atomic, axis=0))
    deltas = np.array([frame.delta for frame in frames]) / KCAL_MOL
    draw_water(np.mean(curves, axis=0), np.abs(deltas - deltas.mean()).mean(), bundles[-1])


def ethanol(data):
    """Every frame is tested once, by models that are trained on the other seven eighths."""
    frames, theory, _ = load("ethanol", data)
    folds = [([f for f in frames if f.id % 8 != k], [f for f in frames if f.id % 8 == k]) for k in range(8)]
    for symmetry in (True, False):
        errors = [map_errors(fourier(training, theory, symmetry=symmetry), test) for training, test in folds]
        row("fourier, " + ("mirror symmetry" if symmetry else "no symmetry"), np.mean(errors, axis=0))
    atomic = train_frames(folds[0][0], theory)
    row("atomic, first fold", map_errors(atomic, folds[0][1]))
    atoms, model = atomic.minimum(), fourier(frames, theory)
    atoms.calc = dd.DeltaDFT(atomic)
    minima = dd.search_conformers(atoms)
    for name, found in (("atomic", minima), ("fourier", [dd.optimize(model, start) for start in minima])):
        for conformer in found:
            gap = (conformer.get_potential_energy() - found[0].get_potential_energy()) / KCAL_MOL
            shape = f"C-C-O-H {abs((conformer.get_dihedral(1, 0, 2, 8) + 180) % 360 - 180):5.1f}°"
            print(f"{name:8} Δ-DFT minimum: {shape}, C-O {conformer.get_distance(0, 2):.4f} Å, {gap:+.3f} kcal/mol")


def benzene(data):
    frames, theory, _ = load("benzene", data)
    start, bundle = time.perf_counter(), fourier(frames, theory, energies_only=False)
    cost = f"{time.perf_counter() - start:.0f} s, {peak_memory_GB():.1f} GB"
    print(f"{len(frames)} frames, {bundle.provenance['settings']['operations']} operations: {cost}", flush=True)
    training, test = split(frames, 100)
    for density in ("learned", "scf", "sad"):
        bundle = fourier(training, theory, density=density)
        row(f"fourier, {density} density", map_errors(bundle, test))
        print(
            " " * 33 + "relevant dimensions",
            *(r["dimensions"] for r in bundle.provenance["relevant_dimensions"].values()),
        )
    row("atomic", map_errors(train_frames(training, theory, energies_only=True), test))


def speed(data):
    frames, theory, _ = load("ethanol", data)
    training, test = split(frames, 20)
    bundle = fourier(training, theory)
    calculator, plain, results = dd.DeltaDFT(bundle, "direct"), PlainFourier(bundle, training, "cc_energy"), []
    ours = call_time(calculator, test[0].to_atoms(), [frame.positions for frame in test])
    theirs = seconds(lambda: results.extend(plain.energy_and_forces(frame.positions) for frame in test[:5])) / 5
    gaps = [
        (abs(calculator.get_potential_energy(f.to_atoms()) - energy), np.abs(calculator.get_forces() - forces).max())
        for f, (energy, forces) in zip(test, results, strict=False)
    ]
    print(f"{1e3 * ours:.2f} ms against {1e3 * theirs:.0f} ms: {theirs / ours:.0f}x")
    print("largest differences: {:.3f} kcal/mol and {:.3f} kcal/mol/Å".format(*np.max(gaps, axis=0) / KCAL_MOL))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("study", choices=["water", "ethanol", "benzene", "speed"])
    args = options.parse_args()
    globals()[args.study](args.data)
