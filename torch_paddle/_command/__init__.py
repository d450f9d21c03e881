"""The command torch-paddle."""
