"""Local models of a function, each of which gives the directions of a descent."""
