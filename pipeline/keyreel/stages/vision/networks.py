"""Running the two pretrained networks. Each is loaded once in a process, on a GPU if there is one."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file

from keyreel.core.arrays import Array
from keyreel.core.errors import KeyreelError
from keyreel.stages.vision.weights import Weights

_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's
_GPU_BYTES = 2 << 30  # free, so that those who load at the same moment fit too
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_TIMM_TO_TRANSFORMERS = (
    (r"model\.conv1\.", "model.embedder.embedder.convolution."),
    (r"model\.bn1\.", "model.embedder.embedder.normalization."),
    (r"layer(\d)\.(\d+)\.", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.{m[2]}."),
    (r"\.conv(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.convolution."),
    (r"\.bn(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.normalization."),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
)


def detect(weights: Weights, images: Sequence[Array]) -> tuple[Array, Array, list[str]]:
    """(image, query, class) probabilities, (image, query, 4) boxes as shares, and the classes' names."""
    network = _detector(weights)
    found, names = _run(network, images), network.config.id2label
    logits = found.logits.float()
    # DETR has a class for "nothing", and its descendants score each class alone.
    chances = logits.softmax(-1)[..., :-1] if logits.shape[-1] > len(names) else logits.sigmoid()
    centre, size = np.split(found.pred_boxes.float().cpu().numpy(), 2, axis=-1)
    boxes = np.concatenate([centre - size / 2, centre + size / 2], axis=-1)
    return (
        chances.cpu().numpy(),
        boxes,
        [names.get(n, "").lower() for n in range(chances.shape[-1])],
    )


def embed(weights: Weights, images: Sequence[Array]) -> tuple[Array, Array]:
    """(image, value) class tokens, and (image, row, column, value) patch tokens."""
    network = _embedder(weights)
    tokens = _run(network, images).last_hidden_state.float().cpu().numpy()
    rows, columns = (side // network.config.patch_size for side in images[0].shape[:2])
    return tokens[:, 0], tokens[:, -rows * columns :].reshape(len(images), rows, columns, -1)


def _run(network: Any, images: Sequence[Array]) -> Any:
    pixels = torch.from_numpy((np.stack(images) / np.float32(255) - _MEAN) / _SPREAD)
    more = {"interpolate_pos_encoding": True} if network.config.model_type == "vit" else {}
    with torch.inference_mode():
        return network(
            pixel_values=pixels.permute(0, 3, 1, 2).to(network.device, network.dtype), **more
        )


@functools.lru_cache(maxsize=2)
def _embedder(weights: Weights) -> Any:
    return _loaded(transformers.AutoModel, weights, weights.folder())


@functools.lru_cache(maxsize=2)
def _detector(weights: Weights) -> Any:
    folder, config = weights.folder(), weights.config()
    if config.get("model_type") != "detr" or config.get("backbone") not in _RESNET_DEPTHS:
        return _loaded(transformers.AutoModelForObjectDetection, weights, folder)
    # The published DETR names timm's ResNet. Transformers has the same network, under other names.
    backbone = transformers.ResNetConfig(
        depths=_RESNET_DEPTHS[config.pop("backbone")], out_features=["stage4"]
    )
    with _explained(weights):
        tensors, state = load_file(f"{folder}/model.safetensors"), {}
    for key, tensor in tensors.items():
        for pattern, replacement in _TIMM_TO_TRANSFORMERS if ".backbone." in key else ():
            key = re.sub(pattern, replacement, key)
        state[key] = tensor
    described = transformers.DetrConfig(**config | {"backbone_config": backbone})
    return _loaded(
        transformers.DetrForObjectDetection, weights, None, config=described, state_dict=state
    )


def _loaded(kind: Any, weights: Weights, folder: str | None, **options: Any) -> Any:
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    if folder:
        options |= {"use_safetensors": True, "trust_remote_code": False, "local_files_only": True}
    with _explained(weights):
        network, report = kind.from_pretrained(folder, output_loading_info=True, **options)
        if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"its weights lack {missing[0]}")
    return _placed(network.float().eval())


def _placed(network: Any) -> Any:
    """Workers share a GPU until it is full. On a CPU that has bfloat16, that is twice as fast."""
    with contextlib.suppress(RuntimeError):  # no room even to ask
        if torch.cuda.is_available() and torch.cuda.mem_get_info()[0] > _GPU_BYTES:
            return network.to("cuda")
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
    return network.to("cpu", torch.bfloat16 if has_bfloat16 else torch.float32)


@contextlib.contextmanager
def _explained(weights: Weights) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, ImportError, RuntimeError, SafetensorError) as error:
        raise KeyreelError(
            f"{weights.name} cannot be loaded as this kind of model ({str(error).strip():.200}). "
            "Fetch it again, or name another."
        ) from None
