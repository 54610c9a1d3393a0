"""From the bytes of a file to typed columns. `tables.read` and `tables.chunks` are the ways in."""
