"""Emission families: the distribution of an observation in each state.

A family is one module, listed in `registry`: its density, its keys in a model file, its
description, its rivals and its estimator. Other folders know only `emission.Emission` and
`estimator.Estimator`. The remaining modules hold what families share.
"""
