"""Make a model. `build` plans the work, then runs `sampling`, `labelling`, `train`, `refine` and `evaluation`."""
