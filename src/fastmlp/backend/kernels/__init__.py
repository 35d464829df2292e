"""Compiled code. It checks nothing and allocates nothing: the modules above it do both."""
