"""Small PyTorch training jobs, and the optimizers that race on them."""
