"""The sections that explain a descent on a function."""
