"""What the user gave: the variables, their bounds, the function, and the calls that may be spent on it."""
