"""What the classical methods share: standardised rows, pairs, and the sums over them.

All the iterative methods but SDML run L-BFGS on the map L, in whitened coordinates. Their `tol` is a share of
the cost, which counts as 1 if it is less. That floor is 0.001 for SCML, and for LMNN on triplets a hundredth of
their number if that is more.
"""
