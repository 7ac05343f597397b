"""Typed settings, and how a recipe, profiles and overrides become them."""
