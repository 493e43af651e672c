"""Geometries of a molecule to label."""
