"""An imported module in ONNX. It needs onnxscript and onnxruntime, so it is imported on use."""
