"""Guarantees for one model: from held-out data, from sample compression, or from a short weight code."""

from empirical.certificates.compression import CompressionCertificate, pick_to_learn
from empirical.certificates.held_out import HeldOutCertificate, certify_held_out
from empirical.certificates.weight_code.certificate import Certificate, certify
from empirical.certificates.weight_code.code import decode

__all__ = [
    "Certificate",
    "CompressionCertificate",
    "HeldOutCertificate",
    "certify",
    "certify_held_out",
    "decode",
    "pick_to_learn",
]
