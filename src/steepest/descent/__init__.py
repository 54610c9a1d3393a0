"""The one descent loop and its rules. NumPy only; knows no function or model."""
