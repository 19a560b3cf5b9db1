"""Factors, plans, association measures and bridges. Pure mathematics, with no devices."""
