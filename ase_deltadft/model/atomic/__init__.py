"""The ``atomic`` representation: potential and density expanded about each nucleus."""
