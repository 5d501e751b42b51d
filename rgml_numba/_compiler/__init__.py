"""All that touches Numba's internals: compiling, the cache, vector instructions, BLAS pointers, threads."""
