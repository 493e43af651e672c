"""What every other part speaks of: structures, bonds, levels of theory, frames, units and errors."""
