"""The backend behind `torch.compile(model, backend="aotc")`, for inference on the CPU."""
