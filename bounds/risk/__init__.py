"""From an entropy to a bound on risk."""
