"""Turns the tables under spec/ into headers and bindings. spec/README.md explains the tables."""
