"""Tools for testing code that builds on ttalg."""
