"""The engine's IR to LLVM's, as text: one vector of lanes for each subgroup, under a mask."""
