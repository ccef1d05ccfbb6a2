"""The grid world of Nicolay, Roli and Carletti (2014)."""
