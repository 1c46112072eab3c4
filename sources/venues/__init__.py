"""What the venues that list their markets share."""
