"""The evolvers, each with its settings. None knows a world."""
