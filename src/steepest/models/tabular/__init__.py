"""From a table and the name of its target to a fitted and scored model."""
