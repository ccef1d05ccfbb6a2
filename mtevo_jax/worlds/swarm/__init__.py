"""A swarm of e-pucks that must aggregate."""
