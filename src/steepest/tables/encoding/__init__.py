"""How the columns of a data frame become columns of numbers. `tables.encode` is the way in."""
