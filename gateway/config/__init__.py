"""Reads environment variables, `.env` files and profile files into `Settings` and `Profile`."""
