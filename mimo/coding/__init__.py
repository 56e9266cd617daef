"""The outer code: the LDPC code of 5G NR, with its encoder and decoder."""
