"""The compiled block solver: each class matrix in closed form, then a step of the centre.

Its state is the centre A and each class's weighted scatter S_k, in coordinates where the ridge's target is I.

1. One eigendecomposition of A⁻¹S_k gives the best A_k for this A, by a scalar Newton solve for each eigenvalue.
   The classes run in parallel.
2. A pass over the pairs gives the exact cost, the gradient and the next S_k. Differences are held as rows and
   index pairs, so a class of m rows and n pairs costs mp² + np.
3. The centre moves along Σ π_k Log_A(A_k), by the inverse of the mean curvature.
4. Anderson acceleration combines the last eight updates. If the cost would rise, the plain update is taken, and
   then shorter parts of it.
"""
