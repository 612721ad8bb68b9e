"""A user's model as blocks of `bounds.covering`: its tensors, its layout, its norms and its spectra."""
