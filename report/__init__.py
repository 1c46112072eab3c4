"""What a reader is told: the findings, and the words for figures."""
