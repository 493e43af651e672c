"""The stages from a structure to a tested model: sample, label, train, refine, evaluate."""
