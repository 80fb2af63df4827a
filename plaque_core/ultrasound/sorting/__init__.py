"""A scanner's export to a case table."""
