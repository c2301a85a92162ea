"""What `init` writes into a project."""
