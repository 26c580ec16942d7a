"""The CPU engine: SPIR-V to machine code, and its dispatch."""
