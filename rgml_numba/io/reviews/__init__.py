"""Reviews: the audit's list with its decisions, as it comes back from the page or a spreadsheet."""
