"""Running networks: OpenVINO on a CPU, PyTorch on a GPU."""
