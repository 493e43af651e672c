"""Array mathematics that knows nothing of molecules."""
