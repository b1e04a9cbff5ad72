"""PyTorch networks from frames or clips to features."""
