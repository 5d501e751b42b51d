"""One module for each command, with a function of the same name. The app finds them here."""
