"""The model file: a NumPy .npz archive of plain arrays and one JSON document. It holds no pickle."""

import dataclasses
import io
import tokenize
import zipfile
import zlib
from typing import Any

import msgspec
import numpy as np

from keyreel.core import files
from keyreel.core.arrays import Array
from keyreel.core.errors import KeyreelError
from keyreel.core.version import MODEL_FORMAT, VERSION
from keyreel.stages.actions import points, tokens
from keyreel.stages.actions.model import Choices, Classifier, Model, Quality, Svm
from keyreel.stages.actions.novelty import Guard
from keyreel.stages.actions.support import Vectors, normalised
from keyreel.stages.actions.tokens import TokenSpace
from keyreel.stages.actions.vocabulary import Vocabulary

MAX_BYTES = 2 << 30
_TREE_PARTS = [field.name for field in dataclasses.fields(Vocabulary)]


class _Action(msgspec.Struct):
    name: str
    choices: Choices
    quality: Quality
    biases: list[float]


class _Format(msgspec.Struct):
    format: int


class _Manifest(_Format):
    keyreel: str
    variant: str
    actions: list[_Action]
    embedder: tuple[str, str] | None = None


def serialize(model: Model) -> bytes:
    arrays: dict[str, Any] = {name: getattr(model.vocabulary, name) for name in _TREE_PARTS} | {
        "counts": model.counts
    }
    if model.tokens is not None:
        arrays |= {"landmarks": model.tokens.landmarks, "whitening": model.tokens.whitening}
    actions = []
    for number, (name, classifier) in enumerate(model.classifiers.items()):
        arrays[f"first_{number}"], biases = classifier.first.coefficients, [classifier.first.bias]
        if classifier.second is not None:
            arrays[f"second_{number}"] = classifier.second.coefficients
            arrays[f"boosted_{number}"] = classifier.second.vectors.histograms
            biases.append(classifier.second.bias)
        if (guard := classifier.guard) is not None:
            arrays |= {
                "pool": guard.pool,
                f"positive_{number}": guard.is_positive,
                f"usual_{number}": guard.usual,
            }
        if classifier.token_weights is not None:
            arrays[f"tokens_{number}"] = classifier.token_weights
        actions.append(_Action(name, classifier.choices, model.quality[name], biases))
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(
            zipfile.ZipInfo("model.json"),
            msgspec.json.encode(
                _Manifest(MODEL_FORMAT, VERSION, model.variant, actions, model.embedder)
            ),
        )
    return content.getvalue()


def read(path: str) -> bytes:
    try:
        with files.open_binary(path) as file:
            size = file.seek(0, 2)
            file.seek(0)
            if size > MAX_BYTES or file.read(2) != b"PK":
                raise _damaged(path, "it is another kind of file")
            return b"PK" + file.read()
    except OSError as error:
        raise KeyreelError(
            f"Cannot read the model {path} ({error.strerror or error}). Give the file that `actions train` wrote."
        ) from None


def parse(content: bytes, path: str) -> Model:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to more than the limit of 2 GB")
            found = msgspec.json.decode(archive["model.json"], type=_Format).format
            if found > MODEL_FORMAT:
                raise KeyreelError(
                    f"{path} has model format {found}, and this Keyreel reads up to {MODEL_FORMAT}. Upgrade Keyreel."
                )
            manifest = msgspec.json.decode(archive["model.json"], type=_Manifest)
            return _assemble(
                manifest,
                {name: archive[name] for name in archive.files if name != "model.json"},
                path,
            )
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OSError,
        EOFError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
        tokenize.TokenError,
    ) as error:
        raise _damaged(path, str(error) or type(error).__name__) from None


def _damaged(path: str, cause: str) -> KeyreelError:
    return KeyreelError(
        f"{path} is damaged or is not a Keyreel model ({cause}). Restore it from a copy, or train it again."
    )


def _assemble(manifest: _Manifest, arrays: dict[str, Array], path: str) -> Model:
    if not all(np.isfinite(each).all() for each in arrays.values()):
        raise ValueError("it holds values that are not finite")
    vocabulary = Vocabulary(*(arrays[name] for name in _TREE_PARTS))
    _check_trees(vocabulary)
    space = _token_space(arrays) if manifest.embedder else None
    vectors, classifiers = Vectors(normalised(arrays["counts"])), {}
    for number, action in enumerate(manifest.actions):
        machines = [Svm(vectors, arrays[f"first_{number}"], action.biases[0])]
        if (saliency := action.choices.saliency) is not None:
            machines.append(
                Svm(
                    Vectors(arrays[f"boosted_{number}"]),
                    arrays[f"second_{number}"],
                    action.biases[1],
                )
            )
        shapes_agree = all(
            each.vectors.histograms.shape == (*each.coefficients.shape, vocabulary.size)
            for each in machines
        )
        if (
            not shapes_agree
            or action.quality.window_s < 0.1
            or (saliency and min(saliency.sigma_xy, saliency.sigma_t) <= 0)
        ):
            raise ValueError(f"the parts of '{action.name}' do not fit together")
        weights = arrays[f"tokens_{number}"] if space else None
        if space and arrays[f"tokens_{number}"].shape != space.whitening.shape[:2]:
            raise ValueError(f"the tokens of '{action.name}' do not fit together")
        first, second = (*machines, None)[:2]
        assert first is not None
        classifiers[action.name] = Classifier(
            action.choices, first, second, _guard(arrays, number), weights
        )
    if not classifiers:
        raise ValueError("it has no actions")
    return Model(
        manifest.variant,
        vocabulary,
        arrays["counts"],
        classifiers,
        {each.name: each.quality for each in manifest.actions},
        path,
        space,
        manifest.embedder,
    )


def _token_space(arrays: dict[str, Array]) -> TokenSpace:
    count, blocks, _ = arrays["landmarks"].shape
    if (blocks, *arrays["whitening"].shape) != (tokens.BLOCKS, tokens.CHANNELS, count, count):
        raise ValueError("its tokens do not fit together")
    return TokenSpace(arrays["landmarks"], arrays["whitening"])


def _guard(arrays: dict[str, Array], number: int) -> Guard | None:
    if (usual := arrays.get(f"usual_{number}")) is None:
        return None
    guard = Guard(arrays["pool"], arrays[f"positive_{number}"].astype(bool), usual)
    sound = (
        guard.pool.shape == (*guard.is_positive.shape, points.SCALE.start)
        and len(np.unique(guard.is_positive)) == 2
        and usual.shape == (2, 2)
        and usual[1].min() > 0
    )
    if not sound:
        raise ValueError("its examples' points do not fit together")
    return guard


def _check_trees(trees: Vocabulary) -> None:
    """Children come after their parents, so every descent ends."""
    nodes = np.arange(len(trees.word))[:, None]
    sound = (
        all(
            each.dtype.kind == "i"
            for each in (trees.roots, trees.feature, trees.children, trees.word)
        )
        and trees.children.shape == (len(nodes), 2)
        and trees.feature.shape == trees.threshold.shape == trees.word.shape
        and np.where(trees.word[:, None] < 0, trees.children > nodes, trees.children == nodes).all()
        and 0 <= trees.roots.min() <= max(trees.roots.max(), trees.children.max()) < len(nodes)
        and 0 <= trees.feature.min() <= trees.feature.max() < points.CONTEXT.stop
    )
    if not sound:
        raise ValueError("its vocabulary is not a forest")
