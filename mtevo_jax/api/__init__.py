"""What `import mtevo_jax` offers, and the commands are built on."""
