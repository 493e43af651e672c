"""Coupled cluster: PySCF's for any molecule, and a faster closed-shell one for those that take long."""
