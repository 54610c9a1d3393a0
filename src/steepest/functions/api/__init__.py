"""The functions that users call, their settings and their result."""
