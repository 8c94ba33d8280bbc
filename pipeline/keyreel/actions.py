"""Teach Keyreel actions, and find them: train, load, search, explain and evaluate."""

from keyreel.api.searching import explain, load, search
from keyreel.api.training import evaluate, train
from keyreel.stages.actions.model import Model

__all__ = ["Model", "evaluate", "explain", "load", "search", "train"]
