"""Other libraries, behind our protocols. Each is handed its object, and imports nothing."""
