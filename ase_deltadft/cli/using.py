"""Commands that use a model. Heavy modules are imported inside them, so that start-up stays short."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ase_deltadft as api

from .shell import bar, length_option, main, output_option, seed_option, temperature_option, together

if TYPE_CHECKING:
    from ase import Atoms

_model_and_structure = together(click.argument("model"), click.argument("structure", required=False), length_option)
_mode = click.option("--mode", default="delta", type=click.Choice(["delta", "direct"], case_sensitive=False))


def _start(model: str, structure: str | None, length_unit: str | None, mode: str = "direct") -> Atoms:
    from ..io.readers.reading import read_structure

    calculator = api.DeltaDFT(model, mode)
    atoms = calculator.bundle.minimum() if structure is None else read_structure(structure, length_unit)
    calculator.bundle.molecule_of(atoms)  # a file of another charge or spin is refused before it is given the model's
    atoms.info |= calculator.bundle.stated_state
    atoms.calc = calculator
    return atoms


def _save(output: str, frames: Sequence[Atoms]) -> None:
    from ..io.writing import write_frames

    write_frames(output, frames)
    click.echo(f"Wrote {output}")


@contextmanager
def _saving(output: str | None, many: bool, *inputs: str | None) -> Iterator[list[Atoms]]:
    """Check the output now, and write the yielded list to it after the job. If the job fails, the frames that it
    finished are written, and one that stopped the direct mode is kept in a file of its own."""
    from ..io.writing import check_frames_output, uncertain_file, with_frame_saved

    frames: list[Atoms] = []
    if output is not None:
        check_frames_output(output, many, inputs)
    try:
        yield frames
    except api.DeltaDFTError as error:
        if output and error.finished:
            click.echo(f"Only {len(error.finished)} of the frames got results.")
            _save(output, error.finished)
        if isinstance(error, api.ExtrapolationError):
            raise with_frame_saved(error, uncertain_file(output or "deltadft")) from error
        raise
    if outside := sum(atoms.info["outside"] for atoms in frames):
        click.echo(
            f"Outside the training data, and not of coupled-cluster quality: {outside} of {len(frames)} results."
        )
    if output is not None:
        _save(output, frames)


def _plot_beside(output: str, *inputs: str | None) -> Path:
    """The checked name of the plot that goes with an output."""
    from ..io.outputs import PLOT, check_output

    picture = Path(output).with_suffix(".png")
    check_output(picture, PLOT, inputs)
    return picture


@main.command()
@_model_and_structure
@_mode
@click.option("--fmax", default=0.002, help="Largest force at the end, in eV/Å.")
@click.option("--steps", default=500, help="Most steps.")
@output_option("Save the relaxed structure.", required=False)
def optimize(model: str, structure: str | None, length_unit: str | None, output: str | None, **options: Any) -> None:
    """Relax a structure to a minimum, and print it. STRUCTURE defaults to the model's own minimum."""
    from .printing import geometry

    atoms = _start(model, structure, length_unit)
    with _saving(output, False, model, structure) as frames:
        frames.append(api.optimize(atoms.calc.bundle, atoms, progress=bar, **options))
        click.echo(geometry(frames[0], atoms.calc.bundle.cc))


@main.command()
@_model_and_structure
@output_option("The trajectory. If it holds part of this run, the run goes on.", default="md.traj")
@click.option(
    "--method",
    "--mode",
    default="respa",
    type=click.Choice(["respa", "direct", "delta"], case_sensitive=False),
)
@click.option("--time", "time_ps", default=1.0, help="Length of the whole run, in ps.")
@temperature_option(300.0, "Of the start and the thermostat")
@click.option("--langevin/--nve", "thermostat", default=True, help="With a thermostat, or at constant energy.")
@click.option("--friction", "friction_per_fs", default=0.01, help="Of the thermostat, per fs.")
@click.option("--timestep", "timestep_fs", type=float, help="In fs.  [default: 0.5, or 3 for respa]")
@click.option("--substeps", type=int, help="Inner steps of respa.  [default: 0.5 fs each]")
@click.option("--interval", type=int, help="Steps between saved frames.  [default: 1, or 10 for direct]")
@click.option("--allow-resonance", is_flag=True, help="Accept a step near resonance, or past the stable ones.")
@seed_option
def md(model: str, structure: str | None, length_unit: str | None, output: str, **options: Any) -> None:
    """Run molecular dynamics. A plot shows its energy, temperature and torsions."""
    from ..io.outputs import MD_RUN, check_output
    from ..simulation.plots import plot_md

    check_output(output, MD_RUN, [model, structure])
    atoms, picture = _start(model, structure, length_unit), _plot_beside(output, model, structure)
    result = api.run_md(atoms.calc.bundle, atoms, output, progress=bar, **options)
    plot_md(output, picture)
    resumed = f", going on from step {result.resumed_from}" if result.resumed_from else ""
    click.echo(f"Reached {result.time_fs / 1000:.4g} ps in {result.steps} steps{resumed}. Wrote {output} and {picture}")
    if result.uncertain:
        click.echo(
            f"The direct model was unsure of some frames. To learn them: deltadft refine --start {result.uncertain}"
        )


@main.command()
@_model_and_structure
@_mode
@temperature_option(298.15, "For the populations")
@click.option("--window", default=10.0, help="Keep conformers this far above the lowest, in kcal/mol.")
@click.option("--max-starts", default=300, help="Most starting structures.")
@output_option("Save the conformers.", required=False)
@seed_option
def conformers(
    model: str, structure: str | None, length_unit: str | None, mode: str, output: str | None, **options: Any
) -> None:
    """Find the conformers, with their energies and populations."""
    import numpy as np

    from ..core.units import KCAL_MOL
    from .printing import both_errors, conformer_table

    atoms, rng = _start(model, structure, length_unit, mode), np.random.default_rng(options.pop("seed"))
    options["window"] *= KCAL_MOL
    with _saving(output, True, model, structure) as frames:
        frames += api.search_conformers(atoms, rng=rng, progress=bar, **options)
        click.echo(conformer_table(frames, options["temperature_K"]))
        click.echo(both_errors(atoms.calc.bundle.cc))


@main.command()
@_model_and_structure
@_mode
@click.option("--torsion", type=int, nargs=4, help="Four atoms, counted from 0.  [default: the first rotatable bond]")
@click.option("--step", default=15.0, help="In degrees.")
@output_option("The relaxed frames. The plot goes beside them.", default="scan.xyz")
def scan(model: str, structure: str | None, length_unit: str | None, mode: str, output: str, **options: Any) -> None:
    """Run a relaxed torsion scan, and plot DFT against the model."""
    from ..core.units import KCAL_MOL
    from ..simulation.plots import plot_scan

    atoms = _start(model, structure, length_unit, mode)
    with _saving(output, True, model, structure) as points:
        picture = _plot_beside(output, model, structure)
        points += api.scan_torsion(atoms, progress=bar, **options)
    plot_scan(points, picture, mode)
    for name, energies in (
        ("DFT", [p.info["dft_energy"] for p in points]),
        (mode, [p.get_potential_energy() for p in points]),
    ):
        click.echo(
            f"Barrier of {points[0].info['torsion']}, {name}: {(max(energies) - min(energies)) / KCAL_MOL:.2f} kcal/mol"
        )
    click.echo(f"Wrote {picture}")


@main.command()
@click.argument("model")
@click.argument("file")
@output_option("The frames with their results, in eV: .xyz, .traj, or a .csv table of energies.")
@click.option("--mode", default="delta", type=click.Choice(["delta", "direct", "correction"], case_sensitive=False))
@click.option("--from-dft", is_flag=True, help="Correct the DFT results in FILE, and run no SCF.")
@click.option("--energy-unit", help="Of the DFT results in FILE.  [default: as the file states, or eV]")
@click.option("--force-unit", help="Of their forces, where the file does not state it.")
@click.option("--energy-key", help="Name of the DFT energy, where FILE has several.")
@click.option("--force-key", help="Name of the DFT forces, where FILE has several.")
@length_option
@click.option("--dipoles", is_flag=True, help="Predict dipoles in mode direct too.")
@click.option("--extrapolate", is_flag=True, help="In mode direct, also write the frames outside the training data.")
def predict(model: str, file: str, output: str, length_unit: str | None, **options: Any) -> None:
    """Predict energies and forces for all frames of FILE. Each has an uncertainty."""
    from ..io.readers.reading import read_structures

    with _saving(output, True, model, file) as frames:
        frames += api.predict(model, read_structures(file, length_unit), progress=bar, **options)


@main.command()
@_model_and_structure
@output_option("The cube file.", default="density.cube")
@click.option("--spacing", default=0.1, help="Of the grid, in Å.")
def density(model: str, structure: str | None, length_unit: str | None, output: str, spacing: float) -> None:
    """Write the predicted density as a cube file. It is of DFT quality."""
    from ..io.outputs import DENSITY, check_output

    if Path(output).suffix.lower() not in (".cube", ".cub"):
        raise api.OptionError(f"End the name of the cube file in .cube, not {output}.")
    check_output(output, DENSITY, [model, structure])
    atoms = _start(model, structure, length_unit)
    api.write_density(atoms.calc.bundle, atoms, output, spacing=spacing)
    click.echo(f"Wrote {output}")
