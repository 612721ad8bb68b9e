"""Draw the figure of docs/guides/audit.md from the tables kept beside this file.

python docs/audits/redraw.py                    redraw
python docs/audits/redraw.py --keep DIR         keep the tables of `tbounds audit ... --out DIR` first
python docs/audits/redraw.py --images FILE.npy  write the sample images (needs scikit-image)
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from empirical.audits import figures as audit
from empirical.figures import style
from empirical.store.atomic import write_atomically, write_json

HERE = Path(__file__).parent
DRAWN = ("distilgpt2", "bert-base-uncased", "vit-base-patch16-224")
CURVES = ["pod_spectrum", "change", "change_bound", "change_iid_bound"]
PER_HEAD = ["layer", "head", "m_h", "alpha", "reliable", "pod_alpha", "pod_reliable"]
PER_HEAD += ["least_m", "least_m_by_bound", "closest_to_bound", "closest_to_iid_bound"]


def keep(folder):
    """Each head's numbers, each layer's median curves, and the entropy and gap that the docs quote."""
    found = json.loads((folder / "audit.json").read_text())
    heads, kept = pd.DataFrame(found["heads"]), HERE / found["model"].split("/")[-1]
    heads["pod_spectrum"] = [np.divide(values, values[0]) for values in heads["pod_spectrum"]]
    pairs = zip(heads["change"], heads["change_iid_bound"], strict=True)
    heads["closest_to_iid_bound"] = [np.divide(change[:-1], bound[:-1]).max() for change, bound in pairs]
    curves = pd.concat(
        pd.DataFrame({name: pd.Series(np.median(list(own[name]), axis=0)) for name in CURVES}).assign(
            layer=layer
        )
        for layer, own in heads.groupby("layer")
    )
    write_atomically(kept / "heads.csv", heads[PER_HEAD].to_csv(index=False, float_format="%.4g"))
    if kept.name in DRAWN:
        write_atomically(kept / "curves.csv", curves.to_csv(index=False, float_format="%.3g"))
    found["bounds"] = [row for row in found["bounds"] if row["quantity"] != "excess risk"]
    write_json(
        kept / "summary.json", {key: found[key] for key in ("model", "setting", "check", "sample", "bounds")}
    )


def redraw():
    figure, axes = style.new_figure(columns=len(DRAWN), rows=3, panel=(4.4, 3.4))
    for column, name in enumerate(DRAWN):
        top, middle, bottom = axes[column :: len(DRAWN)]
        curves = pd.read_csv(HERE / name / "curves.csv").groupby("layer")
        layers = curves.agg(lambda values: list(values.dropna())).reset_index()
        tolerance = json.loads((HERE / name / "summary.json").read_text())["sample"]["tolerance"]
        audit.draw_spectra(top, layers, "pod_spectrum", f"{name}: POD spectra")
        audit.draw_truncation(middle, layers, tolerance, "Cutting one head to m modes")
        title = f"Least m for a change within {tolerance:.0%}"
        audit.draw_map(bottom, pd.read_csv(HERE / name / "heads.csv"), "least_m", title)
    return style.save(figure, HERE / "audits", formats=("png",))[0]


def write_images(path):
    """Four photographs that come with scikit-image, resized and scaled to [−1, 1] as ViT expects."""
    from PIL import Image
    from skimage import data

    photographs = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    resized = [
        Image.fromarray(pixels).resize((224, 224), Image.Resampling.BILINEAR) for pixels in photographs
    ]
    np.save(path, np.stack(resized).transpose(0, 3, 1, 2) / 127.5 - 1)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, nargs="+", default=[], metavar="DIR")
    parser.add_argument("--images", type=Path, metavar="FILE.npy")
    arguments = parser.parse_args()
    if arguments.images:
        write_images(arguments.images)
        return
    for folder in arguments.keep:
        keep(folder)
    print(redraw())


if __name__ == "__main__":
    main()
