"""The data set, the readers of other programs' files, and the outputs with their guard."""
