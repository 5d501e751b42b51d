"""What the classical methods share: standardised rows, pairs, and the sums over them."""
