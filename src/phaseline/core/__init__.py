"""Types and settings that all other packages share. No module here imports PyTorch or PyAV."""
