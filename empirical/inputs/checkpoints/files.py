"""Where a model's files are: in a folder, or on the Hugging Face Hub."""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bounds.core import InputError
from empirical.store.readers.text import decode

MAX_JSON_BYTES = 64 * 2**20
WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", re.ASCII)

Fetch = Callable[[str], Path | None]
"""Gives the local path of one of a model's files, or None if the model has no such file."""


def locate(model: str | os.PathLike[str]) -> tuple[Fetch, Path | None]:
    """How to get the model's files, and its weights file if that is what was named."""
    path = Path(os.path.expanduser(model))
    if os.fspath(model) and os.path.isdir(path):
        return _in_folder(path), None
    if os.path.isfile(path):
        return _in_folder(path.parent), path
    if not isinstance(model, str) or path.suffix in WEIGHT_SUFFIXES or not _HUB_NAME.fullmatch(model):
        raise InputError(f"there is no file or folder {os.fspath(model)!r}")
    return _on_hub(model), None


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object that a file holds."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_JSON_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_JSON_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_JSON_BYTES // 2**20} MB")
    text = decode(content, str(path))
    try:
        data = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} must hold one JSON object")
    return data


def _in_folder(folder: Path) -> Fetch:
    return lambda name: folder / name if os.path.isfile(folder / name) else None


def _on_hub(model: str) -> Fetch:
    import huggingface_hub
    from huggingface_hub import errors

    repository, _, revision = model.partition("@")

    def fetch(name: str) -> Path | None:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision or None))
        except errors.LocalEntryNotFoundError as error:
            # Without a network, a cached configuration shows that the cache is the place to look.
            cached = partial(huggingface_hub.try_to_load_from_cache, repository, revision=revision or None)
            if name != "config.json" or isinstance(cached("adapter_config.json"), str):
                return None
            raise InputError(
                f"{model!r} is not a file or folder, and is not in the Hugging Face cache; "
                "the Hub cannot be reached, or refused it: check the network, the name and any revision"
            ) from error
        except errors.EntryNotFoundError:
            return None
        except errors.GatedRepoError as error:
            raise InputError(
                f"{repository!r} is gated: accept its terms, and set HF_TOKEN to your access token"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{repository!r} has no branch, tag or commit {revision!r}") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise InputError(
                f"{repository!r} is neither a file, a folder nor a Hugging Face model that you can read"
            ) from error
        except Exception as error:
            # The client's HTTP library, and so the type of a broken connection, depends on its version.
            raise InputError(f"cannot download {name} of {repository!r}: {first_line(error)}") from error

    return fetch


def first_line(error: Exception) -> str:
    """Another library's error, cut to what fits in one of our messages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
