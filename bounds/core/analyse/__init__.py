"""Questions about a bound: solve it, minimise it, expand it, and find its rate and order."""
