"""The certificate that charges a model for the length of a code for its weights."""
