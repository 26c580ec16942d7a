"""The engine's IR: the program of one invocation, as scalar SSA values in structured control flow."""
