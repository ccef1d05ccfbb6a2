"""What Lehman and Stanley (2011) report. The figures are second-hand, from others' notes."""

CITATION = "Lehman and Stanley (2011)"
RUNS = 40
SOLVED = {"medium-novelty": 40, "medium-fitness": 40, "hard-novelty": 39, "hard-fitness": 3}
MEAN_EVALUATIONS = {"medium-novelty": 18_274, "medium-fitness": 56_334, "hard-novelty": 35_109}
