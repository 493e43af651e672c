"""The command that describes a model or a data set."""

from __future__ import annotations

from pathlib import Path

import click

import ase_deltadft as api

from .shell import main


def _data_set_card(path: str) -> str:
    from ..core.frames import by_formula, summarise_diagnostics
    from .printing import diagnostics, level_error, table

    frames, theory = api.DataSet(path).frames(), api.DataSet(path).theory
    rows = {"Baseline": [str(theory.dft or "none yet")], "Target": [str(theory.cc or "none yet")]}
    if target := theory.cc:
        by_term = ", ".join(f"{sum(frame.has(term) for frame in frames)} {term.name}" for term in target.terms)
        rows["Target"] += [f"by term: {by_term}"] * bool(target.recipe)
        rows["Level's own error"] = [level_error(target)]
        rows["Diagnostics"] = diagnostics(summarise_diagnostics(frames, target))
    rows["Earlier targets"] = [
        f"{level}, {sum(frame.at(level).cc_energy is not None for frame in frames)} labels" for level in theory.earlier
    ]
    lines = [table(rows)]
    for name, members in by_formula(frames).items():
        for split, test in (("training", False), ("test", True)):
            in_split = [frames[i] for i in members if frames[i].test == test]
            labels = ("dft_energy", "cc_energy", "mp2_energies")
            dft, cc, mp2 = (sum(getattr(frame, label) is not None for frame in in_split) for label in labels)
            counts = f"{dft} with DFT and {cc} with coupled-cluster labels" + f"; {mp2} with MP2" * (not test)
            lines.append(f"{name}: {len(in_split)} {split} frames, {counts}")
    return "\n".join(lines)


@main.command()
@click.argument("model", required=False)
def info(model: str | None) -> None:
    """Describe MODEL or a data set. Without it, list the shipped models."""
    from .printing import model_card

    if model is None:
        for name in api.shipped_models():
            bundle = api.Bundle.load(name)
            distance = bundle.cc.distance_from_limit
            click.echo(
                f"{name:12} {', '.join(bundle.formulas):10} {bundle.cc.name} on {bundle.dft.name}"
                + (f", a level {distance:.2f} kcal/mol from the basis-set limit" if distance else "")
            )
    elif Path(model).suffix.lower() == ".db":
        click.echo(_data_set_card(model))
    else:
        click.echo(model_card(api.Bundle.load(model)))
