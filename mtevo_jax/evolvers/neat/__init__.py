"""NEAT (Stanley and Miikkulainen 2002), on whole populations."""
