import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from jaxrl_tab.io import cells, ids
from tests.models import DATA, V_STAR, P, R, needs_data, numpy_optimal_values

HEADER = "state,action,next_state,probability,reward\n"
BODY = "0,0,0,0.5,1\n0,0,1,0.5,1\n0,1,1,1,0\n1,0,0,0.25,2\n1,0,1,0.75,2\n1,1,0,1,3\n"
M = HEADER + BODY
SEMICOLONS = M.replace(",", ";").replace(".", ",")


def load(text, discount=0.9, **options):
    return jt.load(
        io.BytesIO(text.encode() if isinstance(text, str) else text), discount, **options
    )


def each_line(change, text=M):
    return "".join(change(line) + "\n" for line in text.splitlines())


@pytest.fixture(params=["", "# end\n", '# "end"\n'], ids=["regular", "tidied", "by row"])
def read(request):
    """A loader for each reader: a comment is tidied away, unless the file has quotes."""
    tail = request.param
    return lambda body, header=HEADER, **options: load(header + body + tail, **options)


@needs_data
@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*.csv")))
def test_public_tables_give_their_values(name):
    for discount, expected in json.loads((DATA / "expected.json").read_text())[name].items():
        mdp = jt.load(DATA / name, discount=float(discount))
        assert (*mdp.batch_shape, mdp.num_states) == np.shape(expected)
        P, R = mdp.to_dense()
        for member in np.ndindex(mdp.batch_shape):
            v = numpy_optimal_values(P[member], R[member], float(discount))
            rounded = "recommender" in name
            np.testing.assert_allclose(v, np.array(expected)[member], 1e-4 if rounded else 1e-10)


SAME_AS_M = {
    "clean": M,
    "byte-order mark": "\ufeff" + M,
    "crlf": M.replace("\n", "\r\n"),
    "cr": M.replace("\n", "\r"),
    "no final newline": M.rstrip(),
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": M.replace(",", ";"),
    "quoted decimal commas": each_line(lambda x: '"' + x.replace(";", '","') + '"', SEMICOLONS),
    "tabs": M.replace(",", "\t"),
    "spaces": M.replace(",", "   "),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": 'Machine "A, state and action\n\n' + M,
    "a title that names the columns": "state action next_state probability reward of M\n" + M,
    "blank rows": "\n" + HEADER + "\n  \n" + BODY.replace("\n", "\n,,,,\n"),
    "stray spaces": each_line(lambda x: " " + x.replace(",", " , ") + "\N{NO-BREAK SPACE}"),
    "all at once": "\ufeffM;;;;\r\n;;;;\r\n" + SEMICOLONS.replace("\n", " \r\n") + ";;;;\r\n",
    "other names": "IdStateFrom,IDACTION,idstateto,Probability,REWARD\n" + BODY,
    "names as words": "State,Action,Next State,Probability (%),Reward\n" + BODY,
    "column order": each_line(lambda x: ",".join(x.split(",")[::-1])),
    "index column": "," + HEADER + "".join(f"{i},{x}\n" for i, x in enumerate(BODY.split())),
    "extra columns": each_line(lambda x: x + ",note,note"),
    "trailing separators": HEADER + each_line(lambda x: x + ",", BODY),
    "empty margin": each_line(lambda x: ",," + x + ",,"),
    "percent": M.replace("0.5", "50%").replace("0.25", "25 %").replace("0.75", "75.0%"),
    "fractions": M.replace("0.5", "1/2"),
    "ids as floats": HEADER + each_line(lambda x: x[:5] + ".0" + x[5:], BODY),
    "savetxt": "# " + HEADER + each_line(
        lambda x: ",".join(f"{float(y):.18e}" for y in x.split(",")), BODY
    ),
    "two files joined": M.replace("1,0,0,0.25", HEADER + "# more\n1,0,0,0.25"),
    "duplicate rows": M.replace("0,1,1,1,0", "0,1,1,0.5,-1\n0,1,1,0.5,1"),
    "one model": "model," + HEADER + each_line(lambda x: "only," + x, BODY),
}  # fmt: skip


@pytest.mark.parametrize("form", SAME_AS_M)
def test_spreadsheet_forms_give_the_same_model(form):
    mdp = load(SAME_AS_M[form])
    np.testing.assert_array_equal(mdp.to_dense()[0], P)
    np.testing.assert_array_equal(mdp.to_dense()[1], R)
    assert mdp.labels == jt.Labels(range(2), range(2))


@pytest.mark.parametrize(
    ("probability", "reward", "value"),
    [
        ("1.0", "1,234", 1234),
        ("1,0", "1,234", 1.234),
        ("1,0", "1.234", 1234),
        ("1", "1.234,5", 1234.5),
        ("1", "1,234,567", 1234567),
        ("1", "1\N{NO-BREAK SPACE}234,5", 1234.5),
        ("1", "1'234.5", 1234.5),
        ("1", "0,125", 0.125),
        ("1", "\N{MINUS SIGN}2", -2),
        ("1", "($1,250.50)", -1250.5),
        ("1", "-2,5 €", -2.5),
        ("1", "2-", -2),
        ("1", "1,5E-3", 0.0015),
    ],
)
def test_number_formats(probability, reward, value):
    mdp = load(HEADER.replace(",", ";") + f"0;0;0;{probability};{reward}\n")
    assert mdp.to_dense()[1].item() == value


@pytest.mark.parametrize("reward", ["1.234", "1,234"])
def test_an_ambiguous_number_needs_the_decimal_mark(reward):
    text = HEADER.replace(",", ";") + f"0;0;0;1;5\n0;1;0;1;{reward}\n"
    with pytest.raises(jt.ModelError, match=f"line 3: '{reward}' is ambiguous.*decimal="):
        load(text)
    found = {mark: load(text, decimal=mark).to_dense()[1][0, 1] for mark in ".,"}
    assert found == {mark: 1.234 if mark in reward else 1234 for mark in ".,"}


@settings(max_examples=60)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_floats_are_read_exactly(x):
    assert load(f"{HEADER}0,0,0,1,{x!r}\n").to_dense()[1].item() == x
    assert cells.number(repr(x).replace(".", ","), ",") == x


@pytest.mark.parametrize(
    ("body", "states"),
    [
        ("10,0,9,1,0\n-2,0,10,1,0\n", (-2, 9, 10)),
        ("1,0,2,1,0\n", (1, 2)),
        ("5000000000000,0,3,1,0\n", (3, 5000000000000)),
        (f"{2**70},0,{2**70 + 1},1,0\n", (2**70, 2**70 + 1)),
        ("low,0,broken,1,0\nhigh,0,low,1,0\n", ("low", "broken", "high")),
        ("10,0,goal,1,0\n2,0,10,1,0\n", (2, 10, "goal")),
        ("NA,0,None,1,0\nnull,0,nan,1,0\n", ("NA", "None", "null", "nan")),
        ("True,0,inf,1,0\n", ("True", "inf")),
        ("010,0,007,1,0\n", ("007", "010")),
        ("7,0,007,1,0\n007,0,7,1,0\n", (7, "007")),
        ("1.1,0,1.10,1,0\n1.10,0,1.1,1,0\n2.0,0,2.0,1,0\n", ("1.1", "1.10", "2.0")),
        ("1e3,0,1000,1,0\n1000,0,1e3,1,0\n", (1000, "1e3")),
        ("café,0,cafe\N{COMBINING ACUTE ACCENT},1,0\n", ("café",)),
        ('"a, b",0,"two\nlines",1,0\n', ("a, b", "two\nlines")),
        ("'=A1,0,'tis,1,0\n'7,0,#1,1,0\n", ("=A1", "'tis", "7", "#1")),
        ("a,0,A,1,0\n", ("a", "A")),
        (f"{'x' * 70}1,0,{'x' * 70}2,1,0\n", ("x" * 70 + "1", "x" * 70 + "2")),
    ],
)  # fmt: skip
def test_labels_and_their_order(read, body, states):
    assert tuple(read(body).labels.states) == states


@pytest.mark.parametrize(
    "late", [("007", "8"), ("word", "8"), ("8.5", "8"), ("x" * 30 + "1", "x" * 30 + "2")]
)
@pytest.mark.parametrize("prefix", ["", "s"])
def test_ids_unlike_those_at_the_top_of_the_file(late, prefix):
    top = "".join(f"{prefix}{i},0,{prefix}{i},1,0\n" for i in range(100, 400))
    mdp = load(HEADER + top + "".join(f"{x},0,{x},1,1\n" for x in late))
    assert mdp.num_states == 302
    rewards = dict(zip(map(str, mdp.labels.states), mdp.to_dense()[1][:, 0], strict=True))
    assert {label for label, reward in rewards.items() if reward} == set(late)


def test_words_whose_hashes_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(ids, "_HASH_FACTOR", np.uint64(0))
    mdp = load(HEADER + "aaaaaaaa_1,0,bbbbbbbb_1,1,0\n")
    assert mdp.labels.states == ("aaaaaaaa_1", "bbbbbbbb_1")


def test_missing_rows_make_terminal_states_and_masks(read):
    mdp = read("a,stay,a,1,1\nb,go,c,1,5\n")
    assert mdp.terminal.tolist() == [False, False, True]
    assert mdp.action_mask[:2].tolist() == [[True, False], [False, True]]
    np.testing.assert_allclose(numpy_optimal_values(*mdp.to_dense(), 0.9), [10, 5, 0])


@pytest.mark.parametrize(
    ("yes", "no"), [("True", "FALSE"), ("1", "0"), ("yes", ""), ("1.0", "0.0")]
)
def test_terminated_belongs_to_the_outcome(read, yes, no):
    mdp = read(f"0,0,0,0.25,1,{yes}\n0,0,0,0.75,1,{no}\n", HEADER.strip() + ",terminated\n")
    assert mdp.to_dense()[0].item() == 0.75


def test_models_make_a_labelled_batch(read):
    mdp = read("wet,0,0,0,1,1\ndry,0,0,0,1,2\nwet,0,1,0,1,3\n", "model," + HEADER)
    assert mdp.labels.models == ("wet", "dry")
    assert mdp.to_dense()[1].tolist() == [[[1, 3]], [[2, -np.inf]]]


def test_normalize_and_dtype(read):
    mdp = read("0,0,0,3,1\n0,0,1,1,1\n1,0,1,1,0\n", normalize=True, dtype="float32")
    assert mdp.to_dense()[0].dtype == np.float32
    assert mdp.to_dense()[0][0].tolist() == [[0.75, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "no rows below the header"),
        (BODY, "line 1: there is no header"),
        ("title\n" + M.replace("reward", "cost"), "line 2: no column is named reward.*'cost'"),
        (M.replace("reward", "reward,Reward"), "line 1: columns 5 .* and 6 .* both give"),
        (M.replace("state,", "idstatefrom,state,", 1), "both give the state"),
        (M.replace("0.25", "n/a"), "line 5: the probability is 'n/a', which is not a number"),
        (M.replace("0.25", ""), "line 5: the probability is empty"),
        (M.replace("0.25", "nan"), "line 5: the probability is nan"),
        (M.replace("0.25", "-0.25"), "line 5: the probability is -0.25"),
        (M.replace(",3", ",inf"), "line 7: the reward is inf"),
        (M.replace(",3", ",#DIV/0!"), "line 7: the reward is '#DIV/0!'"),
        (M.replace(",3", ""), "line 7: the reward is empty"),
        (HEADER + "0,0,0,True,1\n", "line 2: the probability is 'True'"),
        (M.replace("1,1,0,1", ",1,0,1"), "line 7: the state is empty"),
        (M.replace("0.25", "0,25"), "line 5: the row has 6 cells and the header has 5"),
        (M.replace(".", ","), "line 2: the row has 6 cells"),
        (M + "Total,,,4,9\n", "line 8: the next_state is empty"),
        (SEMICOLONS.replace(";3", ";3.5"), "line 7: .*'3.5'.* mark ',', which line 2 has in '0,5'"),
        (M.replace("0.25", "0.5"), "line 5: state 1, action 0: the probabilities sum to 1.25"),
        ("t\n\n" + HEADER + '\n"a\nb",x,c,1,0\nc,x,c,.5,0\n', "line 7: state 'c', action 'x'"),
        ("model," + HEADER + "a,0,0,0,1,0\nb,0,0,0,2,0\n", "line 3: model 'b', state 0, action 0"),
        (HEADER + "0,0,0,1,0\n1,0,0,1,-inf\n", "line 3: state 1: no action is allowed"),
        (HEADER + "7,0,7,1,0\n8,0,007,1,0\n", "line 3: the state '007' has no rows.*spelling of 7"),
        (HEADER + "low,0,Low,1,0\n", "line 2: the state 'Low' has no rows.*spelling of 'low'"),
        (HEADER + "low,0,low,1,0\nlow.,1,low,1,0\n", "line 3: the state 'low.' is never a next"),
        (M.replace("reward", "reward,Done"), "line 1: rename the column 'Done' to terminated"),
        (M.replace("reward", "reward,note").replace("5,2", '5,2,"a', 1), "line 5: a quote"),
        (HEADER.strip() + ",terminated\n0,0,0,1,0,2\n", "line 2: the terminated is '2'"),
        (M.replace("1,0,0,0.25", '"1,0,0,0.25'), "line 5: "),
        ((M + "é,0,0,1,0\n").encode("cp1252"), "line 8: the byte 0xe9 is not UTF-8.*encoding="),
        (M.encode("utf-16"), "line 1: the byte 0x00 is not UTF-8.*utf-16"),
    ],
)  # fmt: skip
def test_refusals_give_the_line_and_the_cause(text, message):
    with pytest.raises(jt.ModelError, match=message):
        load(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named(encoding):
    mdp = load((HEADER + "é,0,é,1,0\n").encode(encoding), encoding=encoding)
    assert mdp.labels.states == ("é",)


def test_paths(tmp_path):
    path = tmp_path / "m.CSV"
    path.write_text(M)
    np.testing.assert_allclose(
        numpy_optimal_values(*jt.load(path, 0.9).to_dense(), 0.9), V_STAR[0.9]
    )
    with pytest.raises(jt.InputError, match="holds no discount"):
        jt.load(path)
    with pytest.raises(FileNotFoundError):
        jt.load(tmp_path / "absent.csv", 0.9)
    path.write_text(HEADER)
    with pytest.raises(jt.ModelError, match=r"m\.CSV: there are no rows"):
        jt.load(str(path), 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "state_number_"])
def test_a_large_file_and_a_fault_at_its_end(tmp_path, prefix):
    count, path = 300_000, tmp_path / "ring.csv"
    rows = (f"{prefix}{i},0,{prefix}{(i + 1) % count},1,{i}\n" for i in range(count))
    text = "\ufeff" + HEADER + "".join(rows)
    path.write_text(text, "utf-8")
    mdp = jt.load(path, 0.5)
    assert str(mdp.labels.states[-1]) == f"{prefix}{count - 1}"
    np.testing.assert_array_equal(mdp.rewards[:, 0], np.arange(count))
    backup = jt.ops.bellman(mdp, 2.0 * np.arange(count)) - mdp.rewards[:, 0]
    np.testing.assert_array_equal(backup, np.roll(np.arange(count), -1))
    path.write_text(text + f"{prefix}0,1,{prefix}0,0.5,0\n", "utf-8")
    with pytest.raises(jt.ModelError, match=f"line {count + 2}: .*sum to 0.5"):
        jt.load(path, 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "title",
    [
        b"# a ring\n",
        b"\xef\xbb\xbfRing,,,,,,,\r\n\r\n \r\n",
        b"\n\n",
        b'The "ring\nof states\n',
        b'"two\nlines"\n',
        b"one\rtwo\n",
        b"caf\xe9\n",
    ],
)
def test_a_title_costs_a_large_file_no_row(tmp_path, title):
    count, path = 60_000, tmp_path / "ring.csv"
    rows = (f"{i},0,{(i + 1) % count},1.{'0' * 80},{i}\n" for i in range(count))
    path.write_bytes(title + (HEADER + "".join(rows)).encode())
    np.testing.assert_array_equal(jt.load(path, 0.5).rewards[:, 0], np.arange(count))


@pytest.mark.parametrize("title", ["", "# a ring\n"])
@pytest.mark.parametrize("names", ['more,"note', 'a"b,"note'])
def test_a_quote_left_open_in_the_header_takes_no_row(tmp_path, title, names):
    path, rows = tmp_path / "m.csv", (f'0,{i},0,1,{i},{"b" * 20_000},"a"\n' for i in range(60))
    path.write_text(title + HEADER.replace("\n", f",{names}\n") + "".join(rows), "utf-8")
    np.testing.assert_array_equal(jt.load(path, 0.5).rewards[0], np.arange(60))
