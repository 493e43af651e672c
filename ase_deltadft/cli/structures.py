"""The ways to name a molecule on the command line: a file, or a SMILES."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

import ase_deltadft as api

from .shell import length_option, together


def molecule_options(command: Callable) -> Callable:
    """Add an optional STRUCTURE, ``--smiles`` and ``--length-unit``, and pass the `Atoms` on as ``structure``."""

    @functools.wraps(command)
    def with_molecule(structure: str | None, smiles: str | None, length_unit: str | None, **options: Any) -> Any:
        if (structure is None) == (smiles is None):
            raise click.UsageError("Give the molecule either as a STRUCTURE file or with --smiles.")
        atoms = api.read_molecule(structure, length_unit) if smiles is None else api.structure_from_smiles(smiles)
        return command(structure=atoms, **options)

    return together(
        click.argument("structure", required=False),
        click.option("--smiles", help="The molecule as SMILES, such as CCO, in place of a file."),
        length_option,
    )(with_molecule)
