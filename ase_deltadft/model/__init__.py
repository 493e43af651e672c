"""The trained model: the bundle, its file, and prediction from it."""
