"""Jobs: a kernel with its inputs and expected outputs, from a TOML file and from command-line flags."""
