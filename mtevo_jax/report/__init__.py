"""The report of a results folder, for any world.

`data` reads the folder, `sections` turn it into the blocks of `document`, and `page` writes those.
Every test is a `Comparison`, which gives its own sentence and table row.
"""
