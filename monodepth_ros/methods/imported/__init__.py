"""Third-party ONNX networks, each with a specification of its input and output."""
