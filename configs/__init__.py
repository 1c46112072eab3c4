"""Shipped studies, election calendars and the demo."""
