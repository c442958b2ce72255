"""What `launch` and `setup` share."""
