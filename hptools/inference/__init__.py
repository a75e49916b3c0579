"""Prediction on photos and video, by ONNX Runtime."""
