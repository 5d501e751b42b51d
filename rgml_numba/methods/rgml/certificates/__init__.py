"""A proof of how far a point is from the exact minimiser. docs/certificates.md derives each bound."""
