"""Conformer searches and torsion scans."""
