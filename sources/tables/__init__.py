"""Tables that a user saved: any format, with roles mapped to its columns."""
