"""What every room shares: the generic functions and their abstract types, errors, limits, frozen values."""
