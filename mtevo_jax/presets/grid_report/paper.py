"""The values that Nicolay, Roli and Carletti (2014) print. They are text, to keep every digit."""

CITATION = "Nicolay, Roli and Carletti (2014)"
RANDOM = "random networks"


def _table(columns: list[str], **rows: str) -> dict[tuple[str, str], tuple[str, str]]:
    return {
        (score, condition): (cell.split("/")[0], cell.split("/")[1])
        for score, cells in rows.items()
        for condition, cell in zip(columns, cells.split(), strict=True)
    }


# Tables 2 to 5: mean and standard deviation, by column of runs.csv and condition.
QUALITY = _table(
    ["joint", "climb-first", "avoid-first"],
    train="0.7295/0.0588 0.7252/0.0407 0.7606/0.0606",
    validation_1="0.1073/0.0707 0.1520/0.1073 0.2718/0.1290",
    validation_2="0.2946/0.1259 0.3379/0.1037 0.4318/0.1593",
    validation_3="0.1746/0.1233 0.1687/0.0933 0.3313/0.1390",
    validation_1_climb="0.0520/0.0879 0.1296/0.1441 0.2672/0.1995",
    validation_2_climb="0.3322/0.1667 0.4305/0.1736 0.4625/0.1872",
    validation_3_climb="0.2063/0.2085 0.1910/0.1401 0.3937/0.2240",
    validation_1_avoid="0.1627/0.0770 0.1743/0.0771 0.2763/0.0748",
    validation_2_avoid="0.2570/0.1102 0.2453/0.0594 0.4010/0.1554",
    validation_3_avoid="0.1430/0.0589 0.1463/0.0590 0.2630/0.0646",
) | _table(
    [RANDOM],
    validation_1="0.0047/0.0036",
    validation_2="0.0120/0.0060",
    validation_3="0.0053/0.0076",
)

# Section 3.2 and Figure 4: p-values, by measure and conditions. For two of the pairs we have only
# the side of 0.05 that the text reports.
TESTS = {
    ("training", frozenset({"joint", "climb-first", "avoid-first"})): "0.1232",
    ("validation", frozenset({"joint", "climb-first", "avoid-first"})): "3.8281e-4",
    ("validation", frozenset({"joint", "climb-first"})): "> 0.05",
    ("validation", frozenset({"joint", "avoid-first"})): "< 0.05",
    ("validation", frozenset({"climb-first", "avoid-first"})): "0.0033",
}

# Figure 5: mean and standard deviation of the autocorrelation at lag 1.
AUTOCORRELATION = {
    "climb": ("0.9717", "0.0061"),
    "avoid": ("0.8981", "0.0192"),
    "joint": ("0.9187", "0.0122"),
    "climb-first": ("0.9331", "0.0181"),
    "avoid-first": ("0.9253", "0.0184"),
}

# Figure 6, for the joint champions, by the number of neurons removed beforehand.
LESION_CORRELATION = {0: "0.8138", 3: "lower", 5: "lower"}

# Section 3.1 and Figure 3, of one run.
CLIMB_SOLVED_WITHIN = 250
SINGLE_TASKS = {"climb": "1 before 250", "avoid": "below 1 after 10,000"}


def mean_of(condition: str, columns: list[str]) -> float | None:
    if any((column, condition) not in QUALITY for column in columns):
        return None
    return sum(float(QUALITY[column, condition][0]) for column in columns) / len(columns)
