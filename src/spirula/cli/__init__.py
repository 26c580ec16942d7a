"""The commands. This file imports nothing, because `spirula-glslc` loads it on each start."""

EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 130, 141  # 128 plus the signal, as a shell reports them
