"""What the emitter needs to know about a translated program. Each module is one pass."""
