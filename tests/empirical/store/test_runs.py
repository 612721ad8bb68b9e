"""Folders of runs that were split, resumed, rerun or cut short give each run's final value."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import bounds
import empirical

WIDTHS = [8, 16, 32, 64, 128, 256]


def final(width):
    return 0.05 + width**-0.5


def history(width, last=10, stop=None):
    """Ten steps an epoch, with the loss ``final(width)`` after the epoch ``last``."""
    epochs = np.arange(1, (stop or last) + 1)
    return pd.DataFrame({"step": 10 * epochs, "loss": final(width) + 2 / epochs - 2 / last})


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else content.to_csv(index=False))


def save_all(folder, log):
    for width in WIDTHS:
        save(folder / f"w{width}.csv", log(width))


def fitted(folder, where=None, **options):
    options = {"name_pattern": r"w(\d+)", "x": "width", "y": "loss", "where": where} | options
    fit = empirical.fit(empirical.read_table(folder, **options), x="width", y=options["y"], where=where)
    assert fit.exponent == pytest.approx(0.5, abs=1e-4)
    return fit


def joined(*parts):
    return pd.concat(parts, ignore_index=True)


def with_epochs(log):
    return log.assign(epoch=(log.step - 1) // 50, step=(log.step - 1) % 50 + 1)


def restarted(log):
    return log.assign(step=log.step.where(log.step <= 60, log.step - 60))


SAME_ENDS = {
    "a longer run before the rerun": lambda w: joined(history(w, 14).eval("loss = loss + 0.1"), history(w)),
    "resumed from a checkpoint": lambda w: joined(history(w, stop=7).eval("loss = loss * 2"), history(w)[4:]),
    "steps within each epoch": lambda w: with_epochs(history(w)),
    "a counter that starts again": lambda w: restarted(history(w)) if w > 50 else history(w),
    "a rerun with a clock": lambda w: joined(history(w * 2), history(w)).assign(
        at=[f"10:{k}" for k in range(20)]
    ),
    "newest first": lambda w: history(w)[::-1],
    "sorted as text": lambda w: history(w).sort_values("step", key=lambda steps: steps.astype(str)),
    "a phase that comes after another": lambda w: history(w).assign(phase=["warm"] * 3 + ["decay"] * 7),
    "Ray's counter": lambda w: history(w).rename(columns={"step": "training_iteration"}),
    "a counter in the plural": lambda w: history(w).rename(columns={"step": "num_steps"}),
    "a budget beside the counter": lambda w: history(w).rename(columns={"step": "epoch"}).assign(steps=w),
    "NA between validations": lambda w: history(w).to_csv(index=False) + "110,NA\n",
    "more steps for larger models": lambda w: history(w, last=w),
    "early stopping": lambda w: joined(
        history(w, 30 - w // 16), pd.DataFrame({"step": [400 - w, 401 - w]})
    ).ffill(),
    "a list of devices": lambda w: history(w).assign(gpus="0,1"),
}


@pytest.mark.parametrize("log", SAME_ENDS.values(), ids=SAME_ENDS)
def test_each_run_gives_its_final_value(tmp_path, log):
    save_all(tmp_path, log)
    assert fitted(tmp_path).rows == 6


@pytest.mark.parametrize("name", list(SAME_ENDS)[:1] + list(SAME_ENDS)[2:6])
def test_a_curve_over_steps_has_each_step_once(tmp_path, name):
    save(tmp_path / "log.csv", SAME_ENDS[name](64))
    fit = empirical.fit(tmp_path / "log.csv", x="step", y="loss", residuals="raw", floor=(-1, 1))
    assert (fit.exponent, fit.rows) == (pytest.approx(1, abs=0.05), 10)


def test_runs_with_their_own_steps_in_one_file_are_not_taken_for_reruns(tmp_path):
    save(
        tmp_path / "a.csv",
        joined(*(history(w).assign(step=lambda log, w=w: log.step * w, width=w) for w in WIDTHS)),
    )
    assert len(empirical.read_table(tmp_path / "a.csv", x="step", y="loss")) == 60


def test_logs_that_hold_their_own_size_need_no_pattern(tmp_path):
    save_all(tmp_path, lambda w: history(w).assign(width=w))
    assert empirical.fit(tmp_path, x="width", y="loss").exponent == pytest.approx(0.5)


@pytest.mark.parametrize("labels", [("val", "train"), ("c4", "pile")])
@pytest.mark.parametrize("order", ["step", "part"])
def test_curves_in_one_log_are_kept_apart(tmp_path, labels, order):
    def log(width):
        other = history(width**2, 20).eval("step = step / 2").assign(part=labels[1])
        return joined(history(width).assign(part=labels[0]), other).sort_values(order, kind="stable")

    save_all(tmp_path, log)
    with pytest.raises(bounds.InputError, match="--where part="):
        fitted(tmp_path)
    fitted(tmp_path, where=f"part={labels[0]}")
    table = empirical.read_table(tmp_path, name_pattern=r"w(\d+)", y="loss")
    exponents = [fit.exponent for fit in empirical.fit(table, x="size", y="loss", by="part").values()]
    assert sorted(exponents) == pytest.approx([0.5, 1])


def test_a_file_for_each_split(tmp_path):
    for width in WIDTHS:
        save(tmp_path / f"w{width}/val.csv", history(width))
        save(tmp_path / f"w{width}/train.csv", history(width**2))
    with pytest.raises(bounds.InputError, match="--where split="):
        fitted(tmp_path)
    fitted(tmp_path, where="split=val")


def test_a_condition_on_the_step_comes_first_and_one_on_the_metric_last(tmp_path):
    save_all(tmp_path, lambda w: history(w, stop=15))
    assert fitted(tmp_path, where=["step<=100", "loss>0.12"]).rows == 5


@pytest.mark.parametrize("stops", [{8: 3}, {256: 9}, {128: 4, 256: 4}, {16: 1, 64: 7}])
@pytest.mark.parametrize("take", [None, "min"])
def test_runs_that_ended_early_are_left_out(tmp_path, stops, take):
    save_all(tmp_path, lambda w: history(w, stop=stops.get(w)))
    assert fitted(tmp_path, take=take).left_out == {"the status is ended early": len(stops)}
    assert "log_status" not in empirical.read_table(tmp_path, name_pattern=r"w(\d+)", y="loss", take="last")


@pytest.mark.parametrize("kind", ["parquet", "xlsx", "csv"])
def test_a_nan_that_was_saved_as_a_blank_or_an_error_is_not_replaced(tmp_path, kind):
    for width in WIDTHS:
        log, path = history(width, 3), tmp_path / f"w{width}.{kind}"
        log.loc[2, "loss"] *= np.nan if width == 32 else 1
        if kind == "parquet":
            parquet.write_table(pa.table(log.to_dict("list")), path)
        elif kind == "xlsx":
            log.to_excel(path, na_rep="#DIV/0!")
        else:
            log.to_csv(path)
    assert fitted(tmp_path).rows == 5


def test_what_is_no_run_is_left_out(tmp_path):
    save_all(tmp_path, history)
    for name, content in {
        ".ipynb_checkpoints/w8-checkpoint.csv": "step,loss\n100,9\n",
        "w300.csv": "",
        "w400.csv": "step,loss\n",
        "w500.csv": "step,loss\n90,nan\n100,nan\n",
        "w8_predictions.csv": "id,label\n1,0\n",
    }.items():
        save(tmp_path / name, content)
    for source in (tmp_path, list(tmp_path.glob("w*[0-9].csv"))):
        fit = fitted(source, take="min")
        assert fit.rows == 6 and "w300" in str(fit) and "w400" in str(fit)


def test_versions_are_joined_only_where_one_continues_another(tmp_path):
    for version, width in enumerate(WIDTHS * 3):
        log = [history(width)[:4], history(width)[4:], history(width)][version // 6]
        save(tmp_path / f"version_{version}/metrics.csv", log)
        settings = f"width: {width}\nact: !!python/name:torch.relu ''\nsizes: [1, 2]\n"
        save(tmp_path / f"version_{version}/hparams.yaml", settings)
    fit = empirical.fit(tmp_path, x="width", y="loss")
    assert (fit.exponent, fit.rows, fit.left_out) == (pytest.approx(0.5), 12, {})
    assert fitted(tmp_path, name_pattern=None).rows == 12


def test_json_results_with_their_sizes_in_a_settings_file(tmp_path):
    for width in WIDTHS:
        results = {"train": {"loss": 0.1}, "val": {"loss": final(width)}}
        save(tmp_path / f"runs/w{width}/results.json", json.dumps(results, indent=1))
        save(tmp_path / f"runs/w{width}/params.json", json.dumps({"width": width}))
    assert fitted(tmp_path, y="val.loss", name_pattern=None).rows == fitted(tmp_path, y="val.loss").rows == 6


def test_a_pattern_does_not_take_the_end_of_another_word_for_the_size(tmp_path):
    for number, width in enumerate(WIDTHS, 1):
        save(tmp_path / f"run{number}_n{width}.csv", history(width))
    assert fitted(tmp_path, name_pattern=r"n(\d+)").rows == 6


def test_sizes_with_a_suffix_in_the_name(tmp_path):
    for name, width in {"500k": 5e5, "60M": 6e7, "190m": 1.9e8, "1B": 1e9, "2.5B": 2.5e9}.items():
        save(tmp_path / f"lm-{name}.csv", history(width))
    assert fitted(tmp_path, name_pattern=r"lm-(.+)").predict(4) == pytest.approx(final(4), rel=1e-3)


@pytest.mark.parametrize("counter", [0.5, range(10)])
def test_a_history_whose_counter_is_not_known_is_not_averaged(tmp_path, counter):
    noise = np.append(np.random.default_rng(0).normal(0, 0.1, 9), 0)
    save_all(tmp_path, lambda w: pd.DataFrame({"round": counter, "loss": history(w).loss + noise}))
    with pytest.raises(bounds.InputError, match="looks like a history"):
        fitted(tmp_path)
    assert fitted(tmp_path, take="last").rows == 6


def test_repeats_are_kept_though_they_record_how_many_steps_they_took(tmp_path):
    save_all(tmp_path, lambda w: pd.DataFrame({"steps": [30, 50, 20, 40], "loss": final(w)}))
    assert fitted(tmp_path).rows == 24


@pytest.mark.parametrize("name", ["split", "dataloader_idx"])
def test_curves_that_a_number_tells_apart_are_not_mixed(tmp_path, name):
    def log(width):
        parts = history(width).assign(**{name: 1}), history(width**2).assign(**{name: 0})
        return joined(*parts).sort_values("step")

    save_all(tmp_path, log)
    with pytest.raises(bounds.InputError, match=f"--where {name}="):
        fitted(tmp_path)
    fitted(tmp_path, where=f"{name}=1")
    with pytest.raises(bounds.InputError, match=name):
        empirical.fit(tmp_path / "w8.csv", x="step", y="loss")


def test_all_logs_in_one_file(tmp_path):
    logs = joined(*(history(w).assign(width=w, name=f"w{w}") for w in WIDTHS))
    save(tmp_path / "a.csv", logs.rename(columns={"name": "trial_id"}))
    assert fitted(tmp_path, name_pattern=None).rows == 6
    save(tmp_path / "a.csv", logs)
    assert fitted(tmp_path).rows == 6
    with pytest.raises(bounds.InputError, match="explained by 'step'"):
        fitted(tmp_path, name_pattern=None)


def test_event_files_of_a_resumed_run_whose_tags_count_different_steps(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    for width in WIDTHS:
        log = history(width)
        for part, rows in enumerate([log[:6].eval("loss = loss + 1"), log[4:]]):
            with SummaryWriter(tmp_path / f"w{width}", filename_suffix=f".{part}") as writer:
                writer.add_text("note", "hello")
                for step, loss in zip(rows.step, rows.loss, strict=True):
                    writer.add_scalar("train/loss", 1, 100 * step)
                    writer.add_scalar("val/loss", loss, step, new_style=bool(part))
    assert fitted(tmp_path, y="val/loss").rows == 6


@pytest.mark.parametrize(
    "line",
    [
        "epoch {0} loss {1}",
        "{0} | loss {1} | lr 0.1",
        "step {0}: train loss 0.9, loss {1}",
        "2025-01-01 10:00:00,123 - INFO - Epoch [{0}/5], Loss: {1}",
        "iter={0} | loss={1} | lr=0.1",
        "{{'loss': {1}, 'epoch': {0}}}",
    ],
)
def test_a_free_text_log_is_told_what_to_do(tmp_path, line):
    save(tmp_path / "train.log", "\n".join(line.format(step, 1 / step) for step in range(1, 6)))
    for source in (tmp_path / "train.log", tmp_path):
        with pytest.raises(bounds.InputError, match="free-text log must become a table"):
            empirical.fit(source, x="step", y="loss")


def test_labels_with_numbers_do_not_make_a_table_free_text(tmp_path):
    table = pd.DataFrame({"name": "lr=0.1 bs=32", "width": WIDTHS, "loss": final(np.array(WIDTHS))})
    save(tmp_path / "a.csv", table)
    assert empirical.fit(tmp_path / "a.csv", x="width", y="loss").exponent == pytest.approx(0.5)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("gpus", [["0,1"] * 4, ["0,1", "2,3", "4,5", "0,1"], ["64,64"] * 4])
def test_a_list_in_one_column_does_not_settle_the_decimal_mark(tmp_path, separator, gpus):
    table = pd.DataFrame({"n": [1, 2, 4, 8], "gpus": gpus, "loss": [3.412, 3.105, 2.871, 2.664]})
    table.to_csv(tmp_path / "a.csv", sep=separator)
    assert empirical.read_table(tmp_path / "a.csv").loss.tolist() == table.loss.tolist()


@pytest.mark.parametrize("y", [None, "loss"])
def test_a_workbook_with_a_sheet_of_prose(tmp_path, y):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"column": ["step", "loss"], "meaning": ["updates", "nats"]}).to_excel(
            book, sheet_name="Read me", index=False
        )
        history(8).to_excel(book, sheet_name="Runs")
    assert empirical.read_table(tmp_path / "a.xlsx", y=y).loss.tolist() == pytest.approx(history(8).loss)
