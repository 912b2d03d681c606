"""Loaders of the recordings in `data/`. They need no model library and no network."""
