"""Random kernels with one right result, for testing the engine. Run `python -m random_kernels --help` in tests/.

`generate` builds a tree, which prints itself as GLSL and evaluates itself with NumPy at any subgroup size. The kernels
are free of races and undefined operations by construction, and ask for maximal reconvergence.
"""
