"""Turns what a caller passes (arrays, tensors, numbers, dicts) into what a device takes, or refuses it by name."""
