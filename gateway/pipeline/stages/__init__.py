"""Optional stages around the model call. A stage may call the model several times."""
