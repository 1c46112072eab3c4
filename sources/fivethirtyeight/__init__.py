"""FiveThirtyEight's published forecasts."""
