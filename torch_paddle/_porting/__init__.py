"""Tools for porting a model from Paddle."""
