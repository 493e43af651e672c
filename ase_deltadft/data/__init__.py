"""Data sets of labelled frames, and the files that they come from and go to."""
