"""The command that brings other programs' results into a data set."""

from __future__ import annotations

from typing import Any

import click

import ase_deltadft as api

from .shell import bar, length_option, main, output_option, state_options


@main.command("import")
@click.argument("files", nargs=-1, required=True)
@output_option("The data set to add the frames to.")
@click.option("--level", help='Level of theory of the energies, such as "CCSD(T)/cc-pVTZ".')
@click.option("--dft-level", help="Level of theory of the DFT energies and forces, if they are your own baseline.")
@click.option("--energy-unit", help="hartree, eV, kcal/mol, kJ/mol ..., where the file does not state it.")
@click.option("--force-unit", help="hartree/bohr, eV/angstrom ..., where the file does not state it.")
@length_option
@click.option("--energies", metavar="TABLE", help="Take the energies from this CSV or text file.")
@click.option("--energy-key", help="Name or number of the energy, where there are several.")
@click.option("--force-key", help="Name of the DFT forces, where there are several.")
@click.option("--densities", metavar="DIR", help="A folder with one cube file a frame.")
@state_options
@click.option("--test", is_flag=True, help="Keep these frames out of training.")
@click.option("--structures-only", is_flag=True, help="Leave out the energies.")
@click.option("--isolated", is_flag=True, help="Drop the periodic cell around a whole molecule.")
@click.option(
    "--new-target", is_flag=True, help="Make --level the target in place of the data set's, whose labels stay."
)
def import_(files: tuple[str, ...], output: str, **options: Any) -> None:
    """Add structures and energies from files to a data set. FILES may be many, such as out/*.log."""
    counts = api.import_data(files, output, progress=bar, **options)
    click.echo(
        f"Read {counts.frames} frames, {counts.new} of them new to {output}, with {counts.cc} coupled-cluster "
        f"energies, {counts.dft} DFT energies and {counts.densities} densities"
    )
