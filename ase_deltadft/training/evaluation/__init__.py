"""How good a model is: its errors, learning curves and report."""
