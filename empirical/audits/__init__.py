"""What the theory says about a trained Transformer."""

from empirical.audits.api import audit
from empirical.audits.result import Audit

__all__ = ["Audit", "audit"]
