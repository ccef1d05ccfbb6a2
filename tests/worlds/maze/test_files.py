import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.worlds.maze.files import maze_text, read_maze
from mtevo_jax.worlds.maze.mazes import MAX_WALLS, STANDARD
from tests.support.exports import loaded

WALLS = [(0, 0, 100, 0), (100, 0, 100, 80.5), (0, 80.5, 0, 0)]
CLEAN = "start,20,30\ngoal,70,60\nwall,0,0,100,0\nwall,100,0,100,80.5\nwall,0,80.5,0,0\n"
HEADED = "kind,x1,y1,x2,y2\n" + CLEAN


@pytest.fixture
def read(tmp_path):
    def call(text):
        (tmp_path / "m.csv").write_text(text, encoding="utf-8")
        return read_maze(tmp_path / "m.csv")

    return call


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        HEADED,
        HEADED.upper(),
        HEADED.replace("y2", "y2,Remarks").replace("100,0\n", "100,0,the floor\n"),
        HEADED.replace(",", ";").replace(".", ","),
        HEADED.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace("wall,", ""),
        CLEAN.replace("wall", ""),
        "\ufeffMy maze, version 2\n\n" + HEADED.replace("\n", "\r\n,,,,\r\n"),
        "# made by hand\n" + CLEAN,
        "2024-05-17\nMaze 3, room 12\n" + CLEAN,
        HEADED.replace("y2\n", "y2\n,cm,cm,cm,cm\n"),
        HEADED.replace("30\n", "30,NA,NA\n").replace("60\n", "60,70,60\n"),
        "x1,x2,y1,y2,type\n20,,30,,Start\n70,0,60,0,Goal\n0,100,0,0,wall\n100,100,0,80.5,\n0,0,80.5,0,",
        ",kind,x1,y1,x2,y2\n" + "".join(f"{n},{row}\n" for n, row in enumerate(CLEAN.split())),
        "".join(f"{n},{row}\n" for n, row in enumerate(CLEAN.split())),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_maze(read, text):
    maze = read(text)
    assert (maze.walls, maze.start, maze.goal, maze.heading) == (WALLS, (20, 30), (70, 60), None)


@pytest.mark.parametrize("name", STANDARD)
def test_a_standard_maze_comes_back_from_its_file(read, name):
    assert read(maze_text(STANDARD[name])).model_copy(update={"name": name}) == STANDARD[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("start,20,30\n", ""), "has no start"),
        ("start,1,2\ngoal,3,4\n", "has no wall"),
        (CLEAN + "start,5,5", "line 6: it is a second start"),
        (CLEAN + "wall,1,2,3", "line 6: a wall needs 4 numbers, and this row has 3"),
        (CLEAN + "wall,1,2,3,4,5", "line 6: a wall needs 4 numbers, and this row has 5"),
        (HEADED + "wall,1,,3,4", "line 7: a wall needs 4 numbers, and this row has 3"),
        (HEADED + "wall,1,2,3,4,5", "line 7: it has more cells than the header"),
        (CLEAN + "wall,1,2,3,four", "line 6: 'four' is not a number"),
        (CLEAN + "door,1,2,3,4", "line 6: 'door' is"),
        (HEADED + "door,1,2,3,4", "line 7: 'door' is"),
        (HEADED + "Total,120,200,300,40", "line 7: 'Total' is"),
        (CLEAN + "wall;1;2;3;4", "line 6: 'wall;1;2;3;4' is not a number"),
        ("1;2;3;4\n" + CLEAN, "line 1: '1;2;3;4' is not a number"),
        ("wall,0,0,1,oops\n" + CLEAN, "line 1: 'oops' is not a number"),
        ("0,0,1,oops\n" + CLEAN, "line 1: 'oops' is not a number"),
        ("start,.5,.5\n" + CLEAN, "line 2: it is a second start"),
        (HEADED.replace("y2", "y2,heading (rad)"), "give the heading in degrees"),
        (CLEAN + "wall,3,3,3,3", "a wall begins and ends at 3, 3"),
        (CLEAN + "wall,0,0,1e9,0", "less than or equal to 100000"),
        (CLEAN.replace("70,60", "70,60,90"), "line 2: a goal needs 2 numbers"),
        (CLEAN + "0,0,1,1\n" * MAX_WALLS, "10,003 walls, past the limit of 10,000"),
        (CLEAN + "0,0,1,1\n" * 3 * MAX_WALLS, "over 10,000 rows, the limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(mt.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (CLEAN.replace("20,30", "2,30"), {}, "the start of m.csv is 2 from a wall"),
        (CLEAN.replace("70,60", "98,60"), {}, "cannot come within 5 of it"),
        (CLEAN.replace("goal,70,60\n", ""), {"arena": {"rules": "lehman"}}, "need a goal"),
        (CLEAN, {"arena": {"no_hit": 0.2}}, "no_hit is a setting of the rules 'kheperax'"),
        (CLEAN, {"arena": {"rules": "kheperax"}}, "would not use the goal of m.csv"),
        (CLEAN, {"test_arena": "kheperax"}, "have different rules"),
        (CLEAN, {"stages": ["easy"]}, "there is no task 'easy'"),
    ],
)
def test_a_maze_that_its_rules_cannot_run_is_refused(read, tmp_path, text, keys, message):
    read(text)
    with pytest.raises(mt.InputError, match=message):
        load_study({"world": "maze", "maze": str(tmp_path / "m.csv")} | keys)


def test_draw_shows_a_standard_maze_a_file_and_a_study(mtevo, tmp_path):
    done = mtevo("draw", "hard", "--out", "hard.csv", "--out", "hard.png")
    assert "13 walls" in done.stdout
    assert "A fitness of 295 solves it" in done.stdout
    (tmp_path / "s.toml").write_text('world = "maze"\nmaze = "hard.csv"\narena.steps = 7')
    assert "400 steps" in mtevo("draw", "hard.csv", "--out", "a.svg").stdout
    assert "7 steps" in mtevo("draw", "s.toml", "--out", "b.svg").stdout


LEHMANS = "3\n20 30\n90\n70 60\n\n0 0 100 0\n100 0 100 80.5\n0 80.5 0 0\n"
WITH_STEPS = "0\n350\n" + LEHMANS.replace("70 60\n", "70 60\n5 5\n")


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (LEHMANS, 400),
        (LEHMANS.replace(" ", "\t").replace("\n", "\r\n"), 400),
        ("# The number of lines\n" + LEHMANS.replace("\n\n", "\n\n#Maze walls, 2 rooms\n"), 400),
        (LEHMANS.replace("\n", "\r"), 400),
        (WITH_STEPS, 350),
    ],
)
def test_lehmans_layouts_are_read_and_drawn(read, mtevo, text, steps):
    maze = read(text)
    assert (maze.walls, maze.start, maze.goal, maze.heading) == (WALLS, (20, 30), (70, 60), 90)
    said = mtevo("draw", "m.csv", "--out", "a.svg").stdout
    assert ("3 walls" in said, f"{steps} steps" in said) == (True, True)


def test_lehmans_flag_disables_a_robot_that_meets_a_wall(read, tmp_path):
    """It drives in circles, which take it off a wall again unless it is disabled."""
    layer = {"weights": [[0, 0]] * 10, "biases": [0.01, 0.01], "activation": "tanh"}
    network = loaded(tmp_path, {"kind": "dense", "layers": [layer]})

    def end(flag, steps):
        read(flag + WITH_STEPS[1:])
        problem = mt.maze_problem(str(tmp_path / "m.csv"), steps=steps)
        return network.evaluate(problem).descriptor.tolist()

    assert end("1", 150) == end("1", 300) != [20, 30]
    assert end("0", 150) != end("0", 300)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind,x,y,dx,dy\n" + CLEAN, "line 1: this header is not known"),
        ("kind,left,top,width,height\n" + CLEAN, "line 1: this header is not known"),
        ("finish,70,60\n" + CLEAN.replace("goal,70,60\n", ""), "line 1: 'finish' is not a number"),
        (HEADED.replace("y2", "y2,thickness"), "the column 'thickness' is not known"),
        ("4" + LEHMANS[1:], "line 1 gives 4 walls; 3 follow"),
        (CLEAN.replace("20,30", "2,30"), "the start of m.csv is 2 from a wall"),
    ],
    ids=lambda value: value[:20],
)
def test_nothing_is_ignored_by_a_study_or_by_draw(tmp_path, mtevo, text, message):
    (tmp_path / "m.csv").write_text(text)
    (tmp_path / "s.toml").write_text('world = "maze"\nmaze = "m.csv"')
    for done in (mtevo("run", "s.toml", "--dry-run"), mtevo("draw", "m.csv")):
        assert (done.returncode, message in done.stderr) == (2, True)
