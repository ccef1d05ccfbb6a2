import io

import pandas as pd

from mtevo_jax.report.document import PValue, Table
from mtevo_jax.report.page import as_csv, as_latex

TABLE = Table(
    "scores",
    "95% of runs",
    [
        {"Name": "=1+1", "Mean": -0.123456, "p": PValue(2e-9), "Paper": "-0.1520", "Empty": None},
        {"Name": "[\\input{x}] $a_b$ & <", "Mean": float("nan"), "p": None, "Paper": "> 0.05"},
    ],
)


def test_csv_keeps_numbers_as_numbers_and_text_as_text():
    assert as_csv(TABLE).splitlines()[:2] == ["Name,Mean,p,Paper", "'=1+1,-0.123456,2e-09,-0.1520"]
    assert pd.read_csv(io.StringIO(as_csv(TABLE))).Mean.isna().tolist() == [False, True]


def test_latex_escapes_every_special_character():
    lines = as_latex(TABLE).splitlines()
    assert r"\caption{95\% of runs}" in lines
    assert r"=1+1 & -0.1235 & 2.0e-09 & -0.1520 \\" in lines
    assert (
        r"{[}\textbackslash{}input\{x\}{]} \$a\_b\$ \& \textless{}"
        r" & -- & -- & \textgreater{} 0.05 \\"
    ) in lines


def test_close_scores_keep_the_digits_that_tell_them_apart():
    table = Table("means", "", [{"Mean": 1000.001}, {"Mean": 1000.003}, {"Mean": None}])
    assert as_latex(table).splitlines()[9:12] == [r"1000.0010 \\", r"1000.0030 \\", r"-- \\"]
