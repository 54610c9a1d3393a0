"""Linear models and networks: their objectives, fits and fitted record. No scikit-learn."""
