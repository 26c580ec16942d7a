"""The commands. This file stays empty, because `spirula-glslc` imports it on each start."""
