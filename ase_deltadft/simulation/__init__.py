"""Use a model: relax, predict, search conformers, scan torsions and run dynamics."""
