"""The ``atomic`` representation: a sum over atoms, each described by the atoms around it. docs/method.md explains
it."""
