"""Audits of how a generative model behaves. Their commands, files and `api` are the interface."""
