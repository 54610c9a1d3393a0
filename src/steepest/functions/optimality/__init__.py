"""Tests of a point where a descent has come to rest, and the verdict that follows from them."""
