"""Draw the figure of docs/guides/heads.md, and print the table of docs/theory/heads.md, from the kept tables.

python docs/heads/redraw.py                       redraw
python docs/heads/redraw.py --measure NAME PART   run `head_ranks` on one of the models first, and keep it
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd

import empirical
from empirical.figures import style
from empirical.heads.figure import ranks_figure
from empirical.store.atomic import write_atomically

HERE = Path(__file__).parent
CURVES, RANKS = HERE / "curves.csv", HERE / "distilgpt2-ranks.csv"
SMALL_COST = 0.1


def prose(name):
    from empirical.training.texts import standard_text

    return name, standard_text("prose")


def sentences(name, prefix=""):
    """Sentences of Python's language reference, padded to one length."""
    from transformers import AutoTokenizer

    chosen = [prefix + line for line in re.findall(r"(?<=\. )[A-Z][a-z ,]{25,110}\.", prose(name)[1])]
    tokenizer = AutoTokenizer.from_pretrained(name)
    return name, dict(tokenizer(chosen, padding=True, return_tensors="pt", return_token_type_ids=False))


def phrases(name):
    """Many more examples of the same prose: stretches of up to 16 tokens."""
    from transformers import AutoTokenizer

    chosen = re.findall(r"[a-z][a-z ,]{40,60}(?= )", prose(name)[1])
    options = {"padding": True, "truncation": True, "max_length": 16, "return_token_type_ids": False}
    return name, dict(AutoTokenizer.from_pretrained(name)(chosen, return_tensors="pt", **options))


def translations(name):
    """The decoder reads the model's own German."""
    from empirical.heads.hub import load_model

    model, inputs = load_model(name), sentences(name, "translate English to German: ")[1]
    inputs = {key: tensor[:192] for key, tensor in inputs.items()}
    german = model.generate(**inputs, max_new_tokens=24)
    real = german != model.config.pad_token_id
    real[:, 0] = True
    return model, {**inputs, "decoder_input_ids": german, "decoder_attention_mask": real.long()}


def photographs(name):
    """Crops of the two photographs that come with scikit-learn."""
    from sklearn.datasets import load_sample_images

    corners = np.random.default_rng(0).integers([427 - 224, 640 - 224], size=(24, 2))
    crops = [image[y : y + 224, x : x + 224] for image in load_sample_images().images for y, x in corners]
    return name, np.stack(crops).transpose(0, 3, 1, 2) / 127.5 - 1


MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", prose),
    "SmolLM2-135M-Instruct": ("HuggingFaceTB/SmolLM2-135M-Instruct", prose),
    "pythia-70m": ("EleutherAI/pythia-70m", prose),
    "distilbert-sst-2": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", sentences),
    "distilbert-sst-2-phrases": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", phrases),
    "t5-small": ("google-t5/t5-small", translations),
    "vit-base-patch16-224": ("google/vit-base-patch16-224", photographs),
}


def measure(name, part, sample=None):
    hub_name, inputs_of = MODELS[name]
    model, inputs = inputs_of(hub_name)
    start = time.process_time()
    ranks = empirical.head_ranks(model, inputs, part, sample=sample)
    examples, seconds = sum(ranks.to_dict()["examples"].values()), round(time.process_time() - start)
    curve = ranks.curve.drop(columns="too_few_examples", errors="ignore")
    new = curve.assign(model=name, part=part, examples=examples, seconds=seconds)
    curves = pd.concat([pd.read_csv(CURVES), new]) if CURVES.exists() else new
    curves = curves.drop_duplicates(["model", "part", "m_h"], keep="last")
    write_atomically(CURVES, curves.to_csv(index=False, float_format="%.4g"))
    if (name, part) == ("distilgpt2", "keys"):
        write_atomically(RANKS, ranks.ranks(m_h=32).drop(columns="name").to_csv(index=False))
    return ranks


def table(curves):
    for (name, part), curve in curves.groupby(["model", "part"], sort=False):
        half = curve.set_index("m_h").loc[curve["m_h"].max() // 2]
        ratios = curve["measured"] / curve["predicted"]
        small = ratios[curve["measured"].between(0, SMALL_COST, inclusive="neither")]
        yield (
            f"| {name}, {part} | {half['predicted']:.2g} | {half['measured']:.2g} | {half['uniform']:.2g} "
            f"| {small.min():.2f} to {small.max():.2f} | {ratios.max():.1f} | {half['examples']} "
            f"| {half['seconds']} |"
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--measure", nargs=2, metavar=("NAME", "PART"), help=", ".join(MODELS))
    parser.add_argument("--sample", type=int, help="the most examples to use")
    asked = parser.parse_args()
    if asked.measure:
        print(measure(*asked.measure, asked.sample))
    curves = pd.read_csv(CURVES)
    shown = curves[(curves["model"] == "distilgpt2") & (curves["part"] == "keys")]
    figure = ranks_figure(
        shown, pd.read_csv(RANKS), part="keys", unit="nats a token", title="distilgpt2, on 64 tokens"
    )
    print(*table(curves), *style.save(figure, HERE / "distilgpt2", formats=("png",)), sep="\n")


if __name__ == "__main__":
    main()
