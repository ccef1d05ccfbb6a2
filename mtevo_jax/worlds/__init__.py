"""The worlds: each one's rules, settings, drawing and report sections. None knows an evolver."""
