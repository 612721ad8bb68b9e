"""POD spectra of attention kernels that are given as functions."""
