"""One file for each method of `fit`. `rgml/` holds all of RGML, and `shared/` what the others share."""
