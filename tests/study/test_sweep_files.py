import io
import re

import numpy as np
import pandas as pd
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import InputError

CSV = "name,mutation_rate,population\nlow,0.005,40\nhigh,0.25,1000\nusual,,\n"
NOTED = "mutation_rate,notes\n"
DESIGN = pd.DataFrame({"mutation_rate": [0.01, 0.1], "population": [50, 60]})


@pytest.fixture
def load(tmp_path):
    (tmp_path / "t.py").write_text("def task(wrap=True): return wrap")

    def load(csv):
        (tmp_path / "s.csv").write_text(csv, newline="")
        task = "tasks.t = 't.py:task'\n" if "tasks.t" in csv else ""
        (tmp_path / "s.toml").write_text(f"{task}sweep.file = 's.csv'")
        return load_study(tmp_path / "s.toml")

    return load


def savetxt(frame):
    np.savetxt(text := io.StringIO(), frame, delimiter=",", header=",".join(frame))
    return text.getvalue()


@pytest.mark.parametrize(
    "csv",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "sep=;\n" + CSV.replace(",", ";").replace(".", ","),
        "My sweep, second try\n\n" + CSV.replace(",", "\t").replace("1000", "1,000") + "\t\t\n",
        "Condition; GA.Mutation Rate; Population; Notes\n"
        "low; 0.5%; 40.0; x\n\nhigh; 25 %; 1 000;\nusual;;;",
        "".join(f",{line},\n" for line in CSV.splitlines()) + "# made by hand\n",
        "Population, second try\n# name,mutation_rate,population,hidden\n"
        + CSV
        + "# Made by hand,,\n",
        CSV.replace("high", "name,mutation_rate,population\nhigh"),
        'name,notes,mutation_rate,population\nlow,"two\nlines, 3",0.005,40\n'
        "high,7,0.25,1e3\nusual,,,",
        pd.read_csv(io.StringIO(CSV)).to_csv(),
    ],
)
def test_a_settings_file_is_read_however_it_was_saved(load, csv):
    conditions = load(csv).conditions
    assert [(c.name, c.evolver.ga.mutation_rate, c.evolver.ga.population) for c in conditions] == [
        ("low", 0.005, 40),
        ("high", 0.25, 1000),
        ("usual", 0.01, 100),
    ]


@pytest.mark.parametrize(
    ("csv", "cause"),
    [
        (
            CSV.replace("population", "populaton"),
            "line 1: there is no setting 'populaton'. Did you",
        ),
        (CSV.replace("0.25", "1.25"), "line 3: ga.mutation_rate is 1.25, but should be less"),
        (CSV.replace("0.25", "0,25"), "line 3: 0,25 may be one number that its comma cuts in two"),
        (CSV + "made by hand", "line 5 has 1 of the header's 3 cells"),
        (CSV + "Total,0.255,1040", "line 5, column 1 is 'Total', which names a summary"),
        ("population\n#DIV/0!\n5", "line 2: ga.population: '#DIV/0!' marks a missing value"),
        (CSV + "low,0.1,9", "line 5 repeats 'low'"),
        (CSV + ",0.1,9", "line 5 has no name"),
        ("name;population\na;1.000", "'1.000' could be 1000 or 1.0"),
        ("population,ga.population\n4,5", "two columns are ga.population"),
        ("population\n", "0 rows of settings"),
        ("0.1,40\n0.2,50", "no header names a setting"),
        (CSV + "wide,0.1,9,x", "line 5: 'x' is in column 4, which has no heading"),
        (",population\nlow,5\nhigh,6", "line 2: 'low' is in column 1, which has no heading"),
        # Quotes that swallow rows.
        (NOTED + '0.01,"first try\n0.02,second\n0.03,third', "line 2: a quote is opened and never"),
        (NOTED + '0.01,"first\n0.02,"second"\n', "line 2: a quote is opened and never"),
        (NOTED + '0.01,new\n0.02,"\n0.03,"\n', "line 3: a quote is opened, and takes in the next"),
        # Two tables.
        ("name,mutation_rate\na,0.01\n\n" + CSV, "line 4 is a second header, for line 1"),
        (CSV + "\nname,hidden\nc,4", "line 6 is a second header, for line 1"),
        ("generations,500\n" + CSV, "line 2 is a second header, for line 1"),
        # Numbers that commas cut in two.
        ("population,mutation_rate,notes\n50,0,01", "line 2: 0,01 may be one number"),
        ("mutation_rate,generations,notes\n0.01,1,000", "line 2: 1,000 may be one number"),
        ("mutation_rate,population,notes\n0,25,50", "line 2: 0,25 may be one number"),
        ("mutation_rate\n0,01", "line 2: 0,01 may be one number"),
        ("hill_width\n1,05\n2,05", "line 2: 1,05 may be one number"),
        # Rows that are no conditions, and conditions that look like no rows.
        (CSV.replace("high", "Average,0.015,55\nhigh"), "line 3, column 1 is 'Average'"),
        (CSV + "Max,0.25,1000", "line 5, column 1 is 'Max', which names a summary"),
        (NOTED + "0.01,\n0.02,\n0.015,Mean", "line 4, column 2 is 'Mean', which names a summary"),
        (CSV + "Rates from Smith 2020,,", "nothing is set by line 4, 'usual,,'; line 5, 'Rates"),
        (NOTED + "0.01,\n,the defaults", "nothing is set by line 3"),
        (",population\n0,5\n1,", "nothing is set by line 3"),
        ("notes,mutation_rate\n# best so far,0.01\n,0.02", "line 2 begins with '# ' as a comment"),
        # Words that code would take for true.
        ("tasks.t.wrap\nTRUE\nNA", "line 3: tasks.t.wrap: 'NA' marks a missing value"),
        ("tasks.t.wrap\nTRUE\nFLASE", "line 3: tasks.t.wrap: 'FLASE' is in a column of booleans"),
        ("tasks.t.wrap\nyes\nno", "line 2: tasks.t.wrap: 'yes' is in a column of booleans"),
    ],
)
def test_a_bad_settings_file_is_refused_by_its_line(load, csv, cause):
    with pytest.raises(InputError, match=r"s\.csv: .*" + re.escape(cause)):
        load(csv)


@pytest.mark.parametrize(
    "csv",
    [
        DESIGN.to_csv(),
        DESIGN.set_axis([7, 3]).to_csv(sep=";", decimal=","),
        DESIGN.reset_index().to_csv(index=False),
        pd.read_csv(io.StringIO(DESIGN.to_csv())).to_csv(),
        '"","mutation_rate","population"\n"1",0.01,50\n"2",0.1,60\n',  # R's write.csv
        '"mutation_rate","population"\n"4",0.01,50\n"2",0.1,60\n',  # and its write.table
        "mutation_rate\tpopulation\n1\t0.01\t50\n2\t0.1\t60\n",
        savetxt(DESIGN),
        "mutation_rate,population,notes\n0.01,50,2024\n# 0.05,55,\n0.1,60,the max\n",
    ],
)
def test_row_numbers_and_comments_change_no_condition(load, csv):
    assert [
        (c.name, c.evolver.ga.mutation_rate, c.evolver.ga.population) for c in load(csv).conditions
    ] == [
        ("mutation_rate=0.01 population=50", 0.01, 50),
        ("mutation_rate=0.1 population=60", 0.1, 60),
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("TRUE FALSE", [True, False]),
        ("true False", [True, False]),
        ("1.0 2.0", [1.0, 2.0]),
        ("1 2.5", [1.0, 2.5]),
        ("1 9007199254740993", [1, 2**53 + 1]),
        ("100% 2e0", [1.0, 2.0]),
        ("none auto off 3", ["none", "auto", "off", 3]),
    ],
)
def test_code_gets_each_value_with_its_type(load, cells, values):
    conditions = load("\n".join(["tasks.t.wrap", *cells.split()])).conditions
    assert repr([c.world.tasks["t"].settings["wrap"] for c in conditions]) == repr(values)


def test_a_name_may_contain_the_word_of_a_summary(load):
    conditions = load("name,population\nmin size,10\nall,20\nhigh,30\nmax size,40").conditions
    assert [c.evolver.ga.population for c in conditions] == [10, 20, 30, 40]


def test_a_file_of_settings_is_not_taken_for_a_study(mtevo, tmp_path):
    (tmp_path / "design.csv").write_text(CSV)
    done = mtevo("run", "design.csv")
    assert (done.returncode, "sweep.file = 'design.csv'" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_dry_run_says_what_it_read_and_passed_over(mtevo, tmp_path):
    design = pd.read_csv(io.StringIO(CSV)).assign(notes="x")
    (tmp_path / "design.csv").write_text(f"Second try\n{design.to_csv()},,,,\n")
    (tmp_path / "study.toml").write_text('stages = ["both"]\n[sweep]\nfile = "design.csv"\n')
    done = mtevo("run", "study.toml", "--dry-run", "--device", "cpu")
    assert "of 3 conditions" in done.stdout
    assert done.stderr == (
        "design.csv: read 3 rows of 2 settings. Line 5 sets nothing, so 'usual' runs the study's "
        "own settings. Passed over column 1, row numbers; column 5, notes; line 1, 'Second try'; "
        "line 6, ',,,,'.\n"
    )
