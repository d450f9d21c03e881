"""Rewrites an imported module for inference."""
