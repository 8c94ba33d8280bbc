"""Teach Keyreel actions, and find them: train, load, score, search, explain and evaluate."""

from keyreel.api.searching import explain, load, score, search
from keyreel.api.training import evaluate, train
from keyreel.stages.actions.model import Model

__all__ = ["Model", "evaluate", "explain", "load", "score", "search", "train"]
