"""PyTorch networks from feature sequences to class scores."""
