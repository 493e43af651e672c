"""The ``fourier`` representation: the method of Bogojeski et al., Nat. Commun. 11, 5223 (2020)."""
