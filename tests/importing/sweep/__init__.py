"""Saves one call of each of Paddle's public functions, and counts those that load and agree."""
