"""Reads the pickles that Paddle writes, without running them."""
