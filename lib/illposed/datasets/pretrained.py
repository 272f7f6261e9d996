"""Other people's pretrained models: from Hugging Face at a pinned revision, or from a folder."""

from pathlib import Path
from typing import Any

from illposed._core.errors import DataUnavailable, InputError
from illposed._core.run_record import this_run
from illposed.datasets.fetch import is_offline

REVISIONS = {
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "google/ddpm-cifar10-32": "267b167dc01f0e4e61923ea244e8b988f84deb80",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
# Neither code nor pickles, which could run some.
_WANTED = ["config.json", "*/config.json", "*scheduler_config.json", "model_index.json"]
_WANTED += ["*model.safetensors"]


def locate(model: str | Path, *needs: str) -> Path:
    """The folder of a model, given as a folder, or as NAME or NAME@REVISION on Hugging Face."""
    folder = Path(model).expanduser()
    folder = folder.resolve() if model and folder.is_dir() else _downloaded(str(model))
    for name in needs:
        if not (folder / name).is_file():
            raise InputError(f"{model} lacks {name}: save the model with save_pretrained().")
    return folder


def _downloaded(model: str) -> Path:
    from huggingface_hub import snapshot_download, utils

    if not model:
        raise DataUnavailable("No pretrained model is named.")
    name, _, revision = model.partition("@")
    how: dict[str, Any] = {"allow_patterns": _WANTED, "local_files_only": is_offline()}
    try:
        with utils.disable_progress_bars():  # they show even if all is at hand
            return Path(snapshot_download(name, revision=revision or REVISIONS.get(name), **how))
    except Exception as error:  # the Hub's client raises many unrelated kinds
        this_run.data[model] = None  # so that the next run tries again
        cause = "ILLPOSED_OFFLINE is set" if is_offline() else type(error).__name__
        raise DataUnavailable(
            f"{model} is no folder and could not be downloaded ({cause}). Check the name and the "
            "network, or give a folder that save_pretrained() wrote."
        ) from error
