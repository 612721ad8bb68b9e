"""`empirical.audit` and `tbounds audit`, from end to end."""

import copy
import dataclasses
import json
import math

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

import bounds
import empirical
from bounds import InputError
from empirical.audits import text
from empirical.cli import main
from empirical.experiments.risk.model import ConstrainedTransformer
from empirical.experiments.risk.transformer_class import TransformerClass
from tests.empirical.audits.hugging_face import tiny
from tests.empirical.audits.support import encoder, nano, opened, saved
from tests.empirical.figures.legibility import faults

IDS = torch.randint(13, (6, 10), generator=torch.Generator().manual_seed(0))


def bound_row(done, quantity, cover):
    (row,) = (row for row in done.bounds if (row["quantity"], row["cover"]) == (quantity, cover))
    return row


@pytest.fixture(scope="module")
def decoder():
    real = nano()
    return real, empirical.audit(real, inputs=IDS, tolerance=0.2)


def test_matrices_are_reported_as_out_by_in(decoder):
    real, done = decoder
    stored = {name: weight.detach().double() for name, weight in real.named_parameters()}
    q, k, v = stored["transformer.h.1.attn.c_attn.weight"].chunk(3)
    expected = {"q": q, "k": k, "v": v, "up": stored["transformer.h.1.mlp.c_fc.weight"]}
    rows = {row["role"]: row for row in done.to_dict()["matrices"] if row["layer"] in (1, None)}
    for role, matrix in (expected | {"embedding": stored["transformer.wte.weight"].T}).items():
        assert (rows[role]["out"], rows[role]["in"]) == matrix.shape
        assert rows[role]["l21"] == pytest.approx(float(matrix.norm(dim=1).sum()))
        assert rows[role]["spectral"] == pytest.approx(float(torch.linalg.matrix_norm(matrix, 2)))


def test_heads_are_the_products_that_the_theory_uses(decoder):
    real, done = decoder
    attention = real.transformer.h[1].attn
    q, k, v = (part[4:] for part in attention.c_attn.weight.detach().double().chunk(3))
    row = done.heads.query("layer == 1 and head == 1").iloc[0]
    for name, matrix in ("Q", k.T @ q / 2), ("V", attention.c_proj.weight.detach().double()[:, 4:] @ v):
        assert row[f"{name}_l21"] == pytest.approx(float(matrix.norm(dim=1).sum()))
        assert row[f"{name}_entrywise"] == pytest.approx(float(matrix.abs().sum()))
        assert row[f"{name}_rank"] == 4


@pytest.mark.parametrize(
    ("figure", "size"),
    [
        ("heads", {"width": 5.5}),
        pytest.param("spectra", {"width": 5.5}, marks=pytest.mark.verify),
        *(
            pytest.param(name, {"width": 3.25, "panel": panel}, marks=pytest.mark.verify)
            for name in ("spectra", "heads")
            for panel in (1, 2, 3)
        ),
    ],
)
def test_figures_fit_a_page(decoder, figure, size):
    drawn = decoder[1].draw(figure, **size)
    assert (drawn.get_figwidth(), faults(drawn)) == (size["width"], [])


def test_a_notebook_shows_a_short_table_in_which_names_stay_text(decoder):
    page = dataclasses.replace(decoder[1], model="<b>mine")._repr_html_()
    assert (page.count("<tr>"), page.count(">indication<")) == (3, 2)
    assert "&lt;b&gt;mine" in page


def test_least_m_is_the_edge_of_the_tolerance(decoder):
    for head in decoder[1].heads.itertuples():
        for least, curve in (head.least_m, head.change), (head.least_m_by_bound, head.change_bound):
            assert (curve[least:] <= 0.2).all()
            assert least == 0 or curve[least - 1] > 0.2
        assert head.least_m <= head.least_m_by_bound


def test_a_planted_spectrum_and_a_planted_rank_are_found():
    real = encoder(d=32, H=2, layers=1)
    query, key, _ = real.layers[0].self_attn.in_proj_weight.data.chunk(3)
    key.copy_(torch.eye(32))
    query.copy_(torch.diag(torch.cat([torch.arange(1, 17) ** -1.25, 4.0 * (torch.arange(16) < 3)])))
    tokens = torch.randn(40, 12, 32, generator=torch.Generator().manual_seed(0))
    real.layers[0].self_attn.in_proj_bias.data.zero_()
    decaying, low_rank = empirical.audit(real, inputs=tokens, tolerance=0.01).heads.itertuples()
    assert (decaying.alpha, decaying.reliable) == (pytest.approx(1.25, abs=1e-5), True)
    assert decaying.misfit == pytest.approx(1, abs=1e-5)
    assert decaying.pod_alpha == pytest.approx(1.25, abs=0.08)
    assert (low_rank.Q_rank, low_rank.least_m, low_rank.least_m_by_bound) == (3, 3, 3)


def test_rank_four_in_a_bfloat16_file_reads_as_four(tmp_path):
    real, generator = nano(n_embd=64, n_layer=1), torch.Generator().manual_seed(0)
    factors = torch.randn(2, 64, 4, generator=generator)
    real.transformer.h[0].attn.c_proj.weight.data = factors[0] @ factors[1].T
    done = empirical.audit(saved(real.bfloat16(), tmp_path))
    assert done.matrices.query("role == 'o'")[["rank", "precision"]].values.tolist() == [[4, "bfloat16"]]
    assert list(done.heads["V_rank"]) == [4, 4]


def test_entropy_of_the_one_layer_class_worked_by_hand():
    spec = TransformerClass(d=4, rank=None, B_QK=6, B_V=2, B_w=1)
    done = empirical.audit(ConstrainedTransformer(spec, torch.Generator().manual_seed(0)), B_x=1)
    # Norm times input radius times gain, and free entries, of Q, V and w. Each takes the ball cover.
    pieces = [(12, 16), (2, 16), (2, 4)]
    expected = sum(size * math.log(1 + 2 * span / (0.01 * size / 36)) for span, size in pieces)
    assert bound_row(done, "entropy", "rank")["value"] == pytest.approx(expected)


def test_risk_rows_follow_from_the_architecture_and_say_what_they_are(decoder):
    _, done = decoder
    entropy = done.architecture.entropy("rank")
    B_f = bounds.covering.Chain(done.architecture.blocks).on(radius=1).radius
    excess = bounds.excess_risk(entropy, loss="cross-entropy", classes=13, B_f=B_f, train_excess=0)
    row = bound_row(done, "excess risk", "rank")
    assert (row["value"], row["status"]) == (pytest.approx(excess(n=1e9).value), "indication")
    assert excess(n=10 ** row["log10_n_for_a_tenth"]).value == pytest.approx(math.log(13) / 10, rel=1e-4)
    for cover in "rank", "norm":
        unpaid = bounds.train_test_gap(
            done.architecture.entropy(cover), B_f=0.5, kappa=1, b=1, delta=0.05, N=20
        )
        row = bound_row(done, "train-test gap", cover)
        assert row["reasons"] == [f"its assumption on the {name} is broken" for name in ("loss", "sampling")]
        # Reading the norms after training has a price.
        assert unpaid(n=10 ** row["log10_n_for_a_tenth"]).value < 0.0995
        assert unpaid(n=10 ** row["log10_n_not_vacuous"]).value < 1


def test_the_gap_meets_its_target_at_the_n_that_is_reported():
    real = encoder(layers=1)
    first = empirical.audit(real, B_x=2)
    for cover in "rank", "norm":
        n = math.ceil(10 ** bound_row(first, "train-test gap", cover)["log10_n_for_a_tenth"])
        assert (
            0.0999
            < bound_row(empirical.audit(real, B_x=2, n=n), "train-test gap", cover)["value"]
            <= 0.1 + 1e-12
        )


def test_the_blocks_bound_the_real_models_output_and_its_change():
    real = encoder(layers=1, norm_first=True, batch_first=True, layer_norm_eps=4.0).double().eval()
    effect = bounds.covering.Chain(empirical.audit(real, B_x=1).architecture.blocks).on(radius=1)
    tokens = torch.nn.functional.normalize(
        torch.randn(2, 200, 5, 8, generator=torch.Generator().manual_seed(0)), dim=-1
    ).double()
    first, second = real(tokens[0]), real(tokens[1])
    assert first.norm(dim=-1).max() <= float(effect.radius)
    assert (
        (first - second).norm(dim=-1).amax(1) / (tokens[0] - tokens[1]).norm(dim=-1).amax(1)
    ).max() <= float(effect.lipschitz)
    # Two heads' Q and V, and one piece for each other tensor but the fused weight, its bias and W_O.
    assert len(effect.pieces) == 4 + len(real.state_dict()) - 3


def test_what_is_not_known_turns_guarantees_into_indications():
    real = torch.nn.ModuleDict({"embed": torch.nn.Embedding(5, 8), "body": encoder(layers=1)})
    done = empirical.audit(real.state_dict(), layout="torch-post-norm", H=2)
    assert {row["status"] for row in done.bounds} == {"indication"}
    for words in "B_x was not given", "such as embed.weight", "activation = relu", "check skipped":
        assert words in " ".join(str(done).split())


def test_a_live_module_is_left_as_it_was_found():
    real = encoder(layers=2, dropout=0.5).bfloat16()
    real.layers[0].eval()
    before, random_state = copy.deepcopy(real), torch.random.get_rng_state()
    empirical.audit(real, inputs=torch.ones(2, 5, 8))
    assert [part.training for part in real.modules()] == [part.training for part in before.modules()]
    for now, then in zip(real.parameters(), before.parameters(), strict=True):
        assert (now.dtype, now.requires_grad, now.grad) == (then.dtype, True, None)
        assert torch.equal(now, then)
    assert torch.equal(torch.random.get_rng_state(), random_state)


def test_a_pruned_head_needs_no_dimension(tmp_path):
    real = encoder(layers=1, bias=False)
    real.layers[0].self_attn.in_proj_weight.data[:4] = 0
    real.layers[0].self_attn.out_proj.weight.data[:, 4:] = 0
    done = empirical.audit(real, inputs=torch.randn(9, 5, 8, generator=torch.Generator().manual_seed(0)))
    assert list(done.heads["least_m"]) == [0, 0]
    assert done.to_dict()["heads"][0]["alpha"] is None


def test_padding_is_taken_out_of_a_tokenizers_batch():
    real = tiny("LlamaModel")
    batch = {
        "input_ids": [[5, 6, 7, 3, 0], [0, 0, 8, 9, 4]],
        "attention_mask": [[1, 1, 1, 1, 0], [0, 0, 1, 1, 1]],
    }
    padded, plain = (empirical.audit(real, inputs=x).heads for x in (batch, [[5, 6, 7, 3], [8, 9, 4]]))
    assert np.stack(padded["change"])[:, 0] == pytest.approx(np.stack(plain["change"])[:, 0])


def test_the_printed_audit_leads_with_the_bounds_at_n(decoder):
    lead = " ".join(str(decoder[1]).partition("\n\nHeads")[0].split())
    assert lead.index("At n = 1e+09") < lead.index("n to beat that") < lead.index("matrices that cost most")
    assert "norm cover" not in str(decoder[1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tolerance": 0}, "tolerance must"),
        ({"delta": 1}, "delta must"),
        ({"n": 2.5}, "n must be a whole"),
        ({"n": math.nan}, "n must"),
        ({"B_x": 2}, "one-hot"),
        ({"member": 0}, "stack"),
        ({"layout": "gtp2"}, "did you mean 'gpt2'"),
        ({"settings": {"activation": "relu"}}, "forward check failed"),
        ({"inputs": IDS, "text": "a.txt"}, "not both"),
        ({"inputs": IDS + 13}, "0 to 12"),
        ({"inputs": IDS.float()}, "token ids"),
        ({"inputs": IDS.repeat(1, 3)}, "20 positions"),
        ({"inputs": IDS.repeat(1000, 1)}, "limited to"),
        ({"inputs": [[1], [2]]}, "one token"),
        ({"inputs": []}, "empty"),
        ({"inputs": ["some words"]}, "text goes in a file"),
        ({"inputs": __file__}, "not a .npy file"),
        ({"text": "some words"}, "must name a file"),
        ({"text": __file__}, "no tokenizer.json"),
        ({"out": __file__}, "is a file"),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    with pytest.raises(InputError, match=words):
        empirical.audit(nano(), **{"layout": "nanogpt"} | options)


@pytest.fixture
def folder(tmp_path):
    folder = saved(nano(), tmp_path / "<b>model")
    tokenizer = Tokenizer(
        models.WordLevel({word: i for i, word in enumerate(["?", *"abcdé"])}, unk_token="?")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_by_paragraph_however_it_was_saved(folder, encoding):
    (folder / "sample.txt").write_text("\na b\nc é\n \n\n" + "d " * 25, encoding=encoding, newline="\r\n")
    assert text.token_sequences(folder / "sample.txt", opened(folder)) == (
        [[1, 2, 3, 5], [4] * 20, [4] * 5],
        [],
    )


def test_an_accent_saved_as_two_characters_is_one(folder):
    (folder / "sample.txt").write_text("a e\u0301", encoding="utf-8")
    assert text.token_sequences(folder / "sample.txt", opened(folder))[0] == [[1, 5]]


def test_a_long_text_is_cut_and_the_audit_says_so(folder):
    (folder / "sample.txt").write_text("a b " * 5000)
    sequences, notes = text.token_sequences(folder / "sample.txt", opened(folder))
    assert text.MAX_TOKENS - 20 < sum(map(len, sequences)) <= text.MAX_TOKENS
    assert "Only the start" in notes[0]


def test_command_writes_strict_json_and_a_report(folder, tmp_path, capsys):
    (tmp_path / "sample.txt").write_text("a b c d a c\n\nd d b a é b")
    arguments = ["--text", str(tmp_path / "sample.txt"), "--out", str(tmp_path / "out"), "--json"]
    assert main(["audit", str(folder), *arguments]) == 0
    data = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert data["matrices"][2].keys() >= {"layer", "role", "spectral", "frobenius", "l21", "entrywise"}
    assert (data["matrices"][2]["layer"], len(data["heads"]), len(data["bounds"]), data["unused"]) == (
        0,
        4,
        6,
        [],
    )
    assert any("12 sample tokens are few" in note for note in data["notes"])
    assert json.loads((tmp_path / "out/audit.json").read_text()) == data
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("data:image/png") == 2
    assert "&lt;b&gt;model" in page
    assert "<b>model" not in page


def test_command_takes_settings_and_an_array(tmp_path, capsys):
    torch.save(encoder(layers=1).state_dict(), tmp_path / "encoder.pt")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(9, 5, 8)))
    command = [
        "audit",
        str(tmp_path / "encoder.pt"),
        "--layout",
        "torch-post-norm",
        "--inputs",
        str(tmp_path / "x.npy"),
    ]
    assert main(command) == 2
    assert "--heads" in capsys.readouterr().err
    settings = ["--set", "activation=relu", "--set", "norm_eps=1e-5", "--set", "causal=True"]
    assert main([*command, "--heads", "2", "--input-norm", "9", "--n", "100", *settings]) == 0
    printed = capsys.readouterr().out
    assert "every risk bound is vacuous" in printed
    assert "Every bound is an indication: no forward check confirms that the model computes" in printed
