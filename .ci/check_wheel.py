"""Build the wheel, install it in a new environment outside the checkout, and run the demo there."""

import json
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def main(torch_requirement: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def call(*command: str | Path) -> str:
            return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

        call(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", CHECKOUT)
        (wheel,) = folder.glob("*.whl")
        missing = {"bounds/py.typed", "empirical/py.typed"} - set(zipfile.ZipFile(wheel).namelist())
        if missing:
            sys.exit(f"the wheel lacks {sorted(missing)}")

        venv.create(folder / "env", with_pip=True)
        call(folder / "env/bin/pip", "install", "-q", torch_requirement, wheel)
        demo = json.loads(call(folder / "env/bin/tbounds", "demo", "--json"))
        if "<img" not in (folder / demo["report"]).read_text(encoding="utf-8"):
            sys.exit("the demo's report has no figure")
        print(f"{wheel.name} installs and runs the demo")


if __name__ == "__main__":
    main(sys.argv[1])
