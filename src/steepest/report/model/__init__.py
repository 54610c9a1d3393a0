"""The sections that explain a fitted model."""
