"""A model as bytes: a header that detects mistakes, then the codeword that a certificate pays for."""

import struct
import zlib
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.certificates.weight_code.arithmetic import Reader, damaged, joined, uniform, write
from empirical.certificates.weight_code.recipes import Recipe, read_recipe
from empirical.certificates.weight_code.tensors import coded_tensors, recompute_weights
from empirical.inputs.models import evaluation_copy

VERSION = 1
_MAGIC = b"TBW"
_HEADER = struct.Struct(">3sBII")
"""Magic, version, checksum of the codeword, checksum of the decoded tensors.

Decoding takes nothing from it but reasons to refuse, so it carries no information and is not paid for.
"""
HEADER_BYTES = _HEADER.size
_MAX_BYTES_PER_WEIGHT = 32


def _checksum(tensors: Iterable[Tensor]) -> int:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(repr(tuple(tensor.shape)).encode(), checksum)
        checksum = zlib.crc32(tensor.to(torch.float64).numpy().astype(">f8").tobytes(), checksum)
    return checksum


def encode(recipes: Sequence[Recipe], *, has_start: bool) -> tuple[bytes, int]:
    """The bytes for one recipe per coded tensor, and the length of their codeword in bits."""
    tensors = (recipe.message(has_start=has_start) for recipe in recipes)
    codeword, bits = write(joined(uniform(has_start, 2), *tensors))
    weights = _checksum(recipe.tensor() for recipe in recipes)
    return _HEADER.pack(_MAGIC, VERSION, zlib.crc32(codeword), weights) + codeword, bits


def decode(code: bytes, model: nn.Module) -> nn.Module:
    """Rebuild a certified model from its bytes, as a new module in evaluation mode.

    Args:
        code: :attr:`Certificate.code`.
        model: The ``start`` that was given to :func:`certify`. If none was, any model of the same
            architecture: its weights are ignored. It is left unchanged.

    Returns:
        The model that the certificate is about.

    Raises:
        bounds.InputError: The bytes are damaged, or were written for another architecture or start.

    >>> import torch
    >>> from empirical.certificates import certify, decode
    >>> model, x = torch.nn.Linear(2, 2), torch.randn(200, 2)
    >>> certificate = certify(model, (x, model(x).argmax(1)), "zero-one", evaluations=20)
    >>> rebuilt = decode(certificate.code, torch.nn.Linear(2, 2))
    >>> torch.equal(rebuilt.weight, certificate.model.weight)
    True
    """
    if not isinstance(code, bytes | bytearray | memoryview):
        raise InputError(f"the code must be bytes, not {type(code).__name__}")
    decoded = evaluation_copy(model)
    targets = list(coded_tensors(decoded).values())
    if len(code) > HEADER_BYTES + _MAX_BYTES_PER_WEIGHT * (1 + sum(target.numel() for target in targets)):
        raise damaged("it is far too long for this model")
    codeword, weights_checksum = _open(bytes(code))
    reader = Reader(codeword)
    has_start = bool(reader.uniform(2))
    tensors = [read_recipe(reader, target, has_start=has_start).tensor() for target in targets]
    reader.finish()
    if _checksum(tensors) != weights_checksum:
        hint = "; pass the very `start` that was given to certify" if has_start else ""
        raise damaged(f"the decoded weights are not the certified ones{hint}")
    with torch.no_grad():
        for target, tensor in zip(targets, tensors, strict=True):
            target.copy_(tensor)
    recompute_weights(decoded)
    return decoded


def _open(code: bytes) -> tuple[bytes, int]:
    """The codeword and the checksum of the weights, once the header has been checked."""
    if not _MAGIC.startswith(code[: len(_MAGIC)]):
        raise InputError("these bytes are not a weight code: they do not begin with 'TBW'")
    if len(code) <= HEADER_BYTES:
        raise damaged("it ends too early")
    _, version, codeword_checksum, weights_checksum = _HEADER.unpack_from(code)
    if version != VERSION:
        raise InputError(f"the code has format version {version}, and this release reads version {VERSION}")
    if zlib.crc32(code[HEADER_BYTES:]) != codeword_checksum:
        raise damaged("its checksum fails, so it was cut short or altered")
    return code[HEADER_BYTES:], weights_checksum
