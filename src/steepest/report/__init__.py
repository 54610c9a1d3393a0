"""Pictures of a real run, as one HTML page."""
