"""From a `Turn` to the plain functions and well-paired history that every provider takes, and back for its calls."""
