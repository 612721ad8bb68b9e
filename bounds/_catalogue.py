"""Every Bound that a family of this package exports."""

from bounds import approximation, covering, risk, separation
from bounds.core import Bound, InputError, unknown


def catalogue() -> list[Bound]:
    """All the package's bounds, sorted by name.

    >>> import bounds
    >>> "approximation.pod_tail" in [bound.name for bound in bounds.catalogue()]
    True
    """
    families = (approximation, covering, risk, separation)
    exported = (getattr(family, name) for family in families for name in getattr(family, "__all__", ()))
    return sorted((item for item in exported if isinstance(item, Bound)), key=lambda bound: bound.name)


def get(name: str) -> Bound:
    """The bound of that name.

    >>> import bounds
    >>> bounds.get("approximation.pod_tail") is bounds.approximation.pod_tail
    True
    """
    by_name = {bound.name: bound for bound in catalogue()}
    if name not in by_name:
        raise InputError(unknown("bound", name, by_name))
    return by_name[name]
