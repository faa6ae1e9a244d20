"""Random forests: the flat form that scores and is stored, and the methods built on it."""
