"""The IPython front end: magics, completion and the live widget."""
