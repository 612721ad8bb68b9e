"""Files as people save them read the same as a clean one, or are refused with the cause."""

import json

import numpy as np
import pandas as pd
import pytest

import bounds
import empirical
from empirical.store.readers import text as text_reader

CLEAN = "model,size,loss\nré,256,3.075\nré,1024,2.14\nré,4096,1.6688\nré,16384,1.434\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {"model": ["ré"] * 4, "size": [256, 1024, 4096, 16384], "loss": [3.075, 2.14, 1.6688, 1.434]}
ROWS = pd.DataFrame(EXPECTED).to_dict("records")

SAME = {
    "semicolons and decimal commas": EUROPEAN,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "thousands points": EUROPEAN.replace("1024", "1.024").replace("16384", "16.384"),
    "thousands spaces": EUROPEAN.replace("16384", "16\u00a0384"),
    "thousands commas": CLEAN.replace("1024", '"1,024"'),
    "quoted decimal commas": "\n".join(f'"{line}"' for line in EUROPEAN.replace(";", '","').splitlines()),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "aligned with spaces": "# " + CLEAN.replace(",", "   "),
    "title": "Scaling runs, final\nExported,2024\n\n" + CLEAN,
    "title and semicolons": "Runs, March;;\n;;\n" + EUROPEAN,
    "two header rows": "Details,,Values\n" + CLEAN,
    "units": CLEAN.replace("loss\n", "loss\n-,[tokens],nats\n"),
    "separator hint": "sep=;\n" + EUROPEAN,
    "blank rows and comments": CLEAN.replace("\nré,4096", "\n\n  \n,,\n# rerun\nré,4096"),
    "header repeated": CLEAN.replace("\nré,4096", "\nmodel,size,loss\nré,4096"),
    "total": CLEAN + "Total,21760,8.3178\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": EUROPEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": EUROPEAN.encode("cp1252"),
    "json lines": "\n".join(map(json.dumps, ROWS)),
    "json lines with a comment": "\n// rerun\n".join(map(json.dumps, ROWS)),
    "json array": json.dumps(ROWS, indent=1),
    "json columns": json.dumps(EXPECTED),
    "json rows beside other keys": json.dumps({"date": "March", "runs": ROWS}),
    "indented objects, appended": "".join(json.dumps(row, indent=1) for row in ROWS),
    "json of names and cells": pd.DataFrame(EXPECTED).to_json(orient="split"),
    "json of numbered rows": pd.DataFrame(EXPECTED).to_json(),
}


def saved(folder, content, name="runs.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_reads_as_the_clean_file(tmp_path, content):
    assert empirical.read_table(saved(tmp_path, content)).to_dict("list") == EXPECTED


def test_a_column_of_percentages(tmp_path):
    table = empirical.read_table(saved(tmp_path, "n;acc\n1;50%\n2;\n4;87,5 %\n"))
    np.testing.assert_array_equal(table.acc, [50, np.nan, 87.5])


def test_the_header_is_the_row_that_names_the_metric(tmp_path):
    table = empirical.read_table(saved(tmp_path, "Runs,final\nExported,2024\nn,loss\n1,0.5\n"), y="loss")
    assert table.to_dict("list") == {"n": [1], "loss": [0.5]}


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    table = empirical.read_table(saved(tmp_path, "n\tloss\n1000\t12.5\n20000\t−0.003125\n"))
    assert table.loss.tolist() == [12.5, -0.003125]


def test_separators_and_marks_inside_labels_are_text(tmp_path):
    table = empirical.read_table(saved(tmp_path, "run,n,loss\n#1,1,0.5\nNone,2,0.4\na;b,4,0.3\nc;5,8,0.2\n"))
    assert table.run.tolist() == ["#1", "None", "a;b", "c;5"]


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "#N/A", "-"])
@pytest.mark.parametrize(("content", "value"), [(CLEAN, "2.14"), (EUROPEAN, "2,14")])
def test_missing_values(tmp_path, cell, content, value):
    loss = empirical.read_table(saved(tmp_path, content.replace(value, cell))).loss
    np.testing.assert_array_equal(loss, [3.075, np.nan, 1.6688, 1.434])


def test_an_ambiguous_column_is_refused_only_when_it_is_needed(tmp_path):
    path = saved(tmp_path, "n;m;loss\n512;1;9\n1,024;2;7\n2,048;4;5\n")
    assert empirical.fit(path, x="m", y="loss").rows == 3
    with pytest.raises(bounds.InputError, match=r"'n' is ambiguous: '1,024'.*--decimal"):
        empirical.fit(path, x="n", y="loss")
    assert empirical.read_table(path, decimal=".").n.tolist() == [512, 1024, 2048]
    assert empirical.read_table(path, decimal=",").n.tolist() == [512, 1.024, 2.048]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("size,loss\n", "no data rows"),
        ("size,loss\n1,0,5\n2,0,25\n", "more cells than the 2 of the header: numbers with a comma"),
        ("size,loss\n1,0.5\n2,0,2,5\n", "line 3 has more cells"),
        ('size,loss\n1,0.5\n2,0.4\n"4,0.2\n', "never closed"),
        ("size,loss,loss\n1,2,3\n", "'loss' is ambiguous"),
        ("size;loss\n1;0,5\n2;0.25\n", "mixes decimal points with decimal commas"),
        ("size train loss\n1 0.5\n2 0.4\n", "no table of two or more columns"),
        (bytes(range(256)) * 3 + b"\x81", "is not text in UTF-8"),
        ('{"size": 1}\n{"size": 2', "line 2 is not valid JSON"),
        ('{"size": [1, 2], "loss": [1]}', "columns of equal length"),
        ("size,loss\n1,50%\n2,0.25\n", "numbers with percentages"),
        ("size,loss\n0,1,0.5,,\n1,2,0.4,,\n", "line 2 has more cells"),
        ('{"a":' + "[" * 200_000, "nested too deeply"),
        (",".join(["a"] * 20_001) + "\n" + ",".join(["1"] * 20_001), "the limit is 20000"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(bounds.InputError, match=message):
        empirical.fit(saved(tmp_path, content), x="size", y="loss")


def test_a_missing_file_and_one_past_the_limit(tmp_path, monkeypatch):
    with pytest.raises(bounds.InputError, match="cannot read"):
        empirical.read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(text_reader, "MAX_BYTES", 10)
    with pytest.raises(bounds.InputError, match="larger than the limit"):
        empirical.read_table(saved(tmp_path, CLEAN))


def test_nested_json_becomes_dotted_columns(tmp_path):
    table = empirical.read_table(saved(tmp_path, '{"config": {"width": 8}, "loss": NaN}\n{"loss": 1}\n'))
    assert list(table) == ["config.width", "loss"]


WIDE = """\
"Step","w8 - loss","w8 - loss__MIN","w8 - loss__MAX","w8 - acc","w16 - loss","w32 - loss","base - loss"
"0","9","1","99","","8","7","6"
"10","0.4","0.1","0.9","","0.3","0.25","5"
"20","0.5","0.1","0.9","","","NaN","4"
"30","","","","0.8","","",""
"""


def test_a_wide_export_gives_each_runs_last_logged_value(tmp_path):
    table = empirical.read_table(saved(tmp_path, WIDE), name_pattern=r"w(\d+)", x="width", y="loss")
    np.testing.assert_array_equal(
        table[["width", "Step", "loss"]], [[8, 20, 0.5], [16, 10, 0.3], [32, 20, np.nan]]
    )
    warnings = " ".join(empirical.fit(table, x="width", y="loss").warnings)
    assert all(words in warnings for words in ("'base'", "end at different steps", "left out 1 row(s)"))


def test_a_wide_export_with_a_column_of_remarks(tmp_path):
    path = saved(tmp_path, "Step,w8 - loss,w16 - loss,w32 - loss,Remarks\n1,3,2,1,warm-up\n")
    assert empirical.read_table(path).loss.tolist() == [3, 2, 1]


def test_a_wide_export_by_least_value_or_by_step(tmp_path):
    options = {"source": saved(tmp_path, WIDE), "name_pattern": r"w(?P<width>\d+)", "y": "loss"}
    assert empirical.read_table(**options, take="min").loss.tolist() == [0.4, 0.3, 0.25]
    assert empirical.read_table(**options, x="step").Step.tolist() == [0, 10, 20, 0, 10, 0, 10, 20]


def test_tensorboard_files_do_not_mix_their_metrics(tmp_path):
    for width, seed, (tag, factor) in [
        (w, s, t) for w in (8, 16) for s in (0, 1) for t in (("val_loss", 1), ("acc", 7))
    ]:
        rows = f"Wall time,Step,Value\n1.7e9,200,{factor / width}\n1.6e9,100,5\n"
        saved(tmp_path, rows, f"run-w{width}_s{seed}-tag-{tag}.csv")
    pattern = r"w(?P<width>\d+)_s(?P<seed>\d+)"
    table = empirical.read_table(tmp_path, name_pattern=pattern, y="val/loss")
    assert sorted(table[["width", "seed", "val/loss"]].to_numpy().tolist()) == [
        [width, seed, 1 / width] for width in (8, 16) for seed in (0, 1)
    ]
    table = empirical.read_table(tmp_path, name_pattern=pattern, y="Value")
    with pytest.raises(bounds.InputError, match=r"several metrics.*--where tag="):
        empirical.fit(table, x="width", y="Value")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("w(", "not a regular expression"), (r"w\d+", "one group"), (r"d(\d+)", "matches no run")],
)
def test_bad_patterns(tmp_path, pattern, message):
    with pytest.raises(bounds.InputError, match=message):
        empirical.read_table(saved(tmp_path, WIDE), name_pattern=pattern)


def test_columns_of_numbers_below_pages_of_prose(tmp_path):
    path = tmp_path / "lamp.dat"
    path.write_text(
        "A lamp, measured twice, in a dark room\nSee chapter 4, table 2\nIt was cold, and late, and dry\n"
        "Both columns are scaled\nby 1000 each\n\nData:  y     x\n  2.5E0  1.5E0\n  3.5E0  2.0E0\n"
    )
    assert empirical.read_table(path).to_dict("list") == {"y": [2.5, 3.5], "x": [1.5, 2.0]}
