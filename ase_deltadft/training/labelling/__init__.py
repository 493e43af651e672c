"""Energies for a data set's frames: computed by the built-in engine, or exchanged with another program."""
