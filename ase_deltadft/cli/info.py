"""The command that describes a model or a data set."""

from __future__ import annotations

from pathlib import Path

import click

import ase_deltadft as api

from .shell import main


@main.command()
@click.argument("model", required=False)
def info(model: str | None) -> None:
    """Describe MODEL or a data set. Without it, list the shipped models."""
    from ..data.frames import by_formula
    from .printing import model_card

    if model is None:
        for name in api.shipped_models():
            bundle = api.Bundle.load(name)
            click.echo(f"{name:12} {', '.join(bundle.formulas):10} {bundle.cc.name} on {bundle.dft.name}")
    elif Path(model).suffix.lower() == ".db":
        frames, theory = api.DataSet(model).frames(), api.DataSet(model).theory
        click.echo(f"Baseline  {theory.dft or 'none yet'}\nTarget    {theory.cc or 'none yet'}")
        for name, members in by_formula(frames).items():
            for split, test in (("training", False), ("test", True)):
                own = [frames[i] for i in members if frames[i].test == test]
                labels = ("dft_energy", "cc_energy", "mp2_energies")
                dft, cc, mp2 = (sum(getattr(frame, label) is not None for frame in own) for label in labels)
                counts = f"{dft} with DFT and {cc} with coupled-cluster labels" + f"; {mp2} with MP2" * (not test)
                click.echo(f"{name}: {len(own)} {split} frames, {counts}")
    else:
        click.echo(model_card(api.Bundle.load(model)))
