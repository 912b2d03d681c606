"""Simulations and replay policies that the chapters use. Not part of the stable API."""
