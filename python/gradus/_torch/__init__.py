"""All that needs PyTorch. The rest of the package imports this only when it is given a PyTorch model."""
