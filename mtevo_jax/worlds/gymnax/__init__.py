"""The environments of the library gymnax."""
