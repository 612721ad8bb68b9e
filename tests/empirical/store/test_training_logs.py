"""Logs with the rows and columns that their tools write, and files that are not text."""

import csv
import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

import bounds
import empirical
from bounds import InputError
from empirical.store.readers import text as text_reader
from empirical.store.tables import write_csv

WIDTHS = [8, 16, 32, 64, 128]
PATTERN = r"w(?P<width>\d+)"
CLEAN = pd.DataFrame({"width": [256, 1024, 4096, 16384, 65536], "loss": [3.075, 2.14, 1.668, 1.434, 1.317]})


def last_values(source, column, **options):
    table = empirical.read_table(source, name_pattern=PATTERN, **options).sort_values("width")
    assert table.width.tolist() == WIDTHS
    return table[column].tolist()


def lightning_log(folder, width, last):
    """CSVLogger: a row per call, blank where it logged nothing. Validation precedes the epoch's mean."""
    rows = []
    for epoch, loss in enumerate([5.0, last]):
        step = 50 * epoch + 49
        rows += [
            {"train_loss_step": 0.7, "epoch": epoch, "step": step},
            {"val_loss": loss, "epoch": epoch, "step": step},
            {"train_loss_epoch": 0.8 - epoch / 10, "epoch": epoch, "step": step},
        ]
    path = folder / f"w{width}" / "version_0" / "metrics.csv"
    path.parent.mkdir(parents=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted({name for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def trainer_state(folder, losses, *, finished):
    """Each log is followed by an evaluation, and the end of training by a summary without either loss."""
    history = []
    for epoch, loss in enumerate(losses, 1):
        place = {"epoch": float(epoch), "step": 500 * epoch}
        history += [
            {"loss": 0.9, "grad_norm": np.nan, "learning_rate": 5e-5, **place},
            {"eval_loss": loss, "eval_runtime": 0.5, "eval_samples_per_second": 20.0, **place},
        ]
    history += [{"train_runtime": 9.1, "total_flos": 1e12, "train_loss": 1.1, **place}] * finished
    state = {
        "best_metric": None,
        **place,
        "log_history": history,
        "stateful_callbacks": {"TrainerControl": {}},
    }
    state["global_step"] = state.pop("step")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trainer_state.json").write_text(json.dumps(state, indent=2, sort_keys=True) + "\n")
    (folder / "config.json").write_text("{}")
    return folder / "trainer_state.json"


@pytest.mark.parametrize("options", [{}, {"y": "val_loss"}])
def test_lightning_runs_give_their_last_logged_value_and_a_nan_stays(tmp_path, options):
    expected = [1 / 8, 1 / 16, np.nan, 1 / 64, 1 / 128]
    for width, last in zip(WIDTHS, expected, strict=True):
        lightning_log(tmp_path, width, last)
    np.testing.assert_array_equal(last_values(tmp_path, "val_loss", **options), expected)
    assert last_values(tmp_path, "train_loss_epoch", **options) == pytest.approx([0.7] * 5)


def test_the_steps_of_one_log_that_lack_the_metric_are_not_called_diverged(tmp_path):
    fit = empirical.fit(lightning_log(tmp_path, 8, 2.0), x="step", y="val_loss", form="power")
    assert (fit.rows, fit.left_out) == (2, {})


@pytest.mark.parametrize("options", [{}, {"y": "eval_loss"}])
def test_each_run_of_the_trainer_counts_once_by_its_latest_state(tmp_path, options):
    expected = [1 / 8, 1 / 16, np.nan, 1 / 64, 1 / 128]
    for width, last in zip(WIDTHS, expected, strict=True):
        trainer_state(tmp_path / f"w{width}" / "checkpoint-500", [5.0], finished=False)
        trainer_state(tmp_path / f"w{width}" / "checkpoint-1000", [5.0, last], finished=False)
        if width > 8:
            trainer_state(tmp_path / f"w{width}", [5.0, last], finished=True)
    np.testing.assert_array_equal(last_values(tmp_path, "eval_loss", **options), expected)
    assert last_values(tmp_path, "total_flos", **options)[1:] == [1e12] * 4


def test_one_trainer_state_is_a_curve_over_steps(tmp_path):
    path = trainer_state(tmp_path, [epoch**-0.5 for epoch in range(1, 7)], finished=True)
    fit = empirical.fit(path, x="step", y="eval_loss")
    assert (fit.exponent, fit.rows, fit.left_out) == (pytest.approx(0.5), 6, {})


def test_mlflows_chart_export_keeps_runs_of_one_name_and_metrics_apart(tmp_path):
    lines = ["Run,Run ID,metric,step,timestamp,value"] + [
        f"w{width},id{width}{twin},{metric},{step},2025-01-01 10:00:00,{value * 100 / step}"
        for width in WIDTHS
        for twin in "ab"
        for metric, value in (("loss", 1 / width), ("acc", 0.5))
        for step in (50, 100)
    ]
    (path := tmp_path / "loss.csv").write_text("\n".join(lines))
    by_name = empirical.fit(empirical.read_table(path, name_pattern=PATTERN, y="loss"), x="width", y="loss")
    table = empirical.read_table(path, name_pattern=PATTERN)
    by_condition = empirical.fit(table, x="width", y="value", where="metric=loss")
    assert [(fit.exponent, fit.rows) for fit in (by_name, by_condition)] == [(pytest.approx(1), 10)] * 2
    with pytest.raises(bounds.InputError, match=r"several metrics.*--where metric="):
        empirical.fit(table, x="width", y="value")


@pytest.mark.parametrize(
    "state",
    ["PRUNED", "FAIL", "WAITING", "TrialState.PRUNED", "SCHEDULED", "Crashed", "OUT_OF_MEMORY", "timed out"],
)
def test_trials_that_did_not_finish_are_left_out_and_counted(tmp_path, state):
    """The columns are those of Optuna's ``trials_dataframe``."""
    trials = {
        "number": range(6),
        "value": [*(1 / np.array(WIDTHS)), 9],
        "datetime_start": "2025-01-01 10:00:00.5",
    }
    trials |= {
        "duration": "0 days 00:00:01",
        "params_width": [*WIDTHS, 256],
        "state": ["COMPLETE"] * 5 + [state],
    }
    pd.DataFrame(trials).to_csv(tmp_path / "trials.csv")
    fit = empirical.fit(tmp_path / "trials.csv", x="params_width", y="value")
    assert (fit.exponent, sum(fit.left_out.values())) == (pytest.approx(1), 1)


def test_a_status_that_may_mean_either_must_be_chosen():
    table = CLEAN.assign(status=["COMPLETED"] * 4 + ["EARLY_STOPPED"])
    with pytest.raises(InputError, match=r"such as 'EARLY_STOPPED'.*--where 'status=COMPLETED'"):
        empirical.fit(table, x="width", y="loss")
    both = ["status=COMPLETED", "status=EARLY_STOPPED"]
    assert [empirical.fit(table, x="width", y="loss", where=where).rows for where in (both[0], both)] == [
        4,
        5,
    ]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.json", pd.DataFrame.to_json),
        ("a.json", lambda table, path: table.set_axis(list("vwxyz")).to_json(path, indent=2)),
        ("a.parquet", lambda table, path: table.set_index("width").to_parquet(path)),
        ("a.xlsx", lambda table, path: table.to_excel(path, startrow=2, startcol=1)),
        ("a.csv.gz", lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False)),
        ("a.jsonl.gz", lambda table, path: table.to_json(path, orient="records", lines=True)),
    ],
)
def test_what_pandas_saves(tmp_path, name, save):
    save(CLEAN, tmp_path / name)
    for source in [tmp_path / name, tmp_path][: 1 if name == "a.json" else 2]:
        pd.testing.assert_frame_equal(
            empirical.read_table(source)[["width", "loss"]], CLEAN, check_dtype=False
        )


def workbook(path, *sheets):
    book = Workbook()  # its first sheet stays empty
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_and_decimal_commas_among_true_numbers(tmp_path):
    losses = [3.075, "2,14", "1,668", 1.434, "1,317"]
    rows = [["Runs, March"], [], ["width", "loss"], *zip(CLEAN.width, losses, strict=True)]
    fit = empirical.fit(workbook(tmp_path / "runs.xlsx", rows), x="width", y="loss")
    assert fit.to_dict() == empirical.fit(CLEAN, x="width", y="loss").to_dict()


def test_several_sheets_are_named(tmp_path):
    rows = [["n", "loss"], [1, 2]]
    with pytest.raises(bounds.InputError, match=r"2 sheets \('Sheet1', 'Sheet2'\)"):
        empirical.read_table(workbook(tmp_path / "runs.xlsx", rows, rows))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet"])
def test_a_file_that_grows_past_the_limit_or_is_cut_short(tmp_path, monkeypatch, name):
    path, table = tmp_path / name, pd.DataFrame({"n": range(300), "note": [f"{k:0900}" for k in range(300)]})
    {".gz": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}[path.suffix](path)
    monkeypatch.setattr(text_reader, "MAX_BYTES", 2 * path.stat().st_size)
    with pytest.raises(bounds.InputError, match="grows past the limit"):
        empirical.read_table(path)
    monkeypatch.undo()  # the first 200 bytes of the gzip file also unpack past that limit
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(bounds.InputError, match="damaged"):
        empirical.read_table(path)


def test_an_archive_that_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "n,loss\n1,2\n")
    with pytest.raises(bounds.InputError, match="an archive of another kind"):
        empirical.read_table(tmp_path / "a.zip")


def test_a_folder_is_read_as_one_kind_of_file_and_says_so(tmp_path):
    CLEAN.to_csv(tmp_path / "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((tmp_path / "a.csv").read_bytes()))
    table = empirical.read_table(tmp_path)
    assert (len(table), table.attrs["notes"]) == (
        5,
        ["left out 1 file(s) of another kind, such as 'a.csv.gz'"],
    )


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_row_with_too_few_cells_is_named_unless_only_a_remark_is_absent(tmp_path, separator):
    text = (
        'Runs\nn,lr,loss,acc,note\n8,1,0.5,0.9,"two\nlines"\n\n,,\n  \n16,0.4,0.9\n32,1,0.3,0.9\n64,1,0.2,,\n'
    )
    (tmp_path / "a.csv").write_text(text.replace(",", separator))
    table = empirical.read_table(tmp_path / "a.csv")
    assert table.loss.tolist() == [0.5, 0.3, 0.2]
    assert table.attrs["notes"][0].endswith("with fewer cells than the header: line 8")


@pytest.mark.parametrize("row", ["16,0.9,second try", "16,0.9,"])
def test_a_remark_that_slid_into_a_column_of_numbers_gives_a_short_row_away(tmp_path, row):
    (tmp_path / "a.csv").write_text(f"n,loss,acc,note\n8,0.5,0.8,first\n{row}\n32,0.3,0.95,\n")
    table = empirical.read_table(tmp_path / "a.csv")
    assert (table.loss.tolist(), table.acc.tolist()) == ([0.5, 0.3], [0.8, 0.95])
    assert table.attrs["notes"][0].endswith("line 3")


def test_our_own_csv_reads_back_without_its_apostrophes(tmp_path):
    columns = {"=name": ["-a", "'b", "=c", "d'"], "seed": [0] * 4, "status": ["ok"] * 4, "loss": [-1.5] * 4}
    write_csv(tmp_path / "results.csv", columns)
    assert empirical.read_table(tmp_path / "results.csv").to_dict("list") == columns


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("label", ["\x1b[32mok\x1b[0m", "Größe"])
@pytest.mark.parametrize("padding", ["", "\n"])
def test_a_short_table_is_not_taken_for_another_encoding(tmp_path, encoding, label, padding):
    (tmp_path / "a.csv").write_bytes(f"n;loss;model\n1;0.1349;{label}\n2;0.5;a\n{padding}".encode(encoding))
    assert empirical.read_table(tmp_path / "a.csv").model.tolist() == [label, "a"]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_inside_a_code_fence_with_a_comment(tmp_path, indent):
    (tmp_path / "a.json").write_text(f"```json\n// March\n{CLEAN.to_json(indent=indent)}\n```\n")
    pd.testing.assert_frame_equal(empirical.read_table(tmp_path / "a.json"), CLEAN)
