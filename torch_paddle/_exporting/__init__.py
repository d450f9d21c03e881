"""Writes an imported module as a file, and checks that file."""
