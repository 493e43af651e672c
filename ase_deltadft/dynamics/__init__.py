"""Molecular dynamics: the integrators, and runs that can be restarted."""
