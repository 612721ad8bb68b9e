"""A guarantee for one trained model: code its weights briefly, and bound the decoded model's risk."""

from empirical.certificates.certificate import Certificate, certify
from empirical.certificates.code import decode

__all__ = ["Certificate", "certify", "decode"]
