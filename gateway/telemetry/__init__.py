"""What the gateway tells its operator. Nothing here is given a prompt, a reply or a secret."""
