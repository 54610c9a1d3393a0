"""Nonlinear least squares on a batch of problems at once. A single problem is a batch of one."""
