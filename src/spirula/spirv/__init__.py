"""SPIR-V itself: the grammar, modules, their binary and text forms, reflection and validation."""
