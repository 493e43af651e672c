"""Structures, energies, forces and densities from files. `reading` and `sources` are the ways in."""
